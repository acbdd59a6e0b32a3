#include "frontends/importers/onnx_tensors.h"

#include <mini_infer_onnx.pb.h>

#include <bit>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <numeric>

#include "frontends/importers/onnx_wire.h"
#include "host/core/elements.h"
#include "host/core/error.h"
#include "host/core/string_pool.h"

namespace mini_infer {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "ONNX's bytes are used as they are");

Shape shape_of(const onnx::TensorProto& proto) {
  return {proto.dims().begin(), proto.dims().end()};
}

// Reads nothing yet.
Constant in_file(const onnx::TensorProto& proto, const InputFile& file, uint64_t offset,
                 uint64_t stored) {
  const DataType dtype = data_type_of(proto.data_type());
  const Shape shape = shape_of(proto);

  const size_t bytes = byte_size(dtype, shape).value();
  if (stored != bytes) {
    refuse("{}{} needs {} bytes, but {} are stored", sdk::name_of(dtype), to_string(shape), bytes,
           stored);
  }

  const auto read = shared_while_held([=] {
    Storage storage = Storage::allocate(bytes).value();
    auto* data = static_cast<char*>(storage.data());
    with_context([&] { return file.path(); }, [&] { file.read(offset, bytes, data); });

    // Any byte but 0 is true in a file, while a C++ bool must be 0 or 1.
    if (dtype == DataType::kBool) {
      std::replace_if(data, data + bytes, [](char byte) { return byte != 0; }, 1);
    }
    return storage;
  });
  return {dtype, shape,
          [=] { return capture([&] { return Tensor::create(dtype, shape, read()).value(); }); }};
}

// A narrow element is the low bytes of the number that stores it.
template <class Number>
std::string narrowed(const google::protobuf::RepeatedField<Number>& numbers, size_t element_size) {
  if (element_size == sizeof(Number)) {
    const auto* first = reinterpret_cast<const char*>(numbers.data());
    return {first, first + numbers.size() * element_size};
  }

  std::string bytes;
  for (const Number& number : numbers) {
    bytes.append(reinterpret_cast<const char*>(&number), element_size);
  }
  return bytes;
}

std::string bytes_in_message(const onnx::TensorProto& proto, DataType dtype) {
  if (!proto.raw_data().empty()) {
    return proto.raw_data();
  }

  // A number holds one element, or one byte of packed ones.
  const size_t element_size = sdk::bytes_for(dtype, 1);
  switch (dtype) {
    case DataType::kFloat32:
      return narrowed(proto.float_data(), element_size);
    case DataType::kFloat64:
      return narrowed(proto.double_data(), element_size);
    case DataType::kInt64:
      return narrowed(proto.int64_data(), element_size);
    case DataType::kUInt32:
    case DataType::kUInt64:
      return narrowed(proto.uint64_data(), element_size);
    default:
      return narrowed(proto.int32_data(), element_size);
  }
}

size_t parse_size(const onnx::StringStringEntryProto& entry) {
  const char* end = entry.value().data() + entry.value().size();
  size_t size = 0;
  const auto parsed = std::from_chars(entry.value().data(), end, size);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    refuse("its external data has the {} '{}', which is no size", entry.key(), entry.value());
  }
  return size;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

// Hugging Face's cache keeps links in CACHE/REPOSITORY/snapshots. They lead into REPOSITORY/blobs,
// and from there perhaps into the subfolders of CACHE/blobs, which repositories share.
bool lies_in_hub_cache(const fs::path& file, fs::path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    const fs::path repository = folder.parent_path();
    if (folder.filename() == "snapshots" &&
        repository.filename().native().find("--") != std::string::npos) {
      return lies_in(file, repository / "blobs") ||
             lies_in(file, repository.parent_path() / "blobs");
    }
  }
  return false;
}

// Indices are positions in the flattened tensor, or else rows of coordinates.
std::vector<size_t> sparse_positions(const Tensor& indices, int64_t count, const Shape& dense) {
  if (indices.shape() != Shape{count} && indices.shape() != Shape{count, std::ssize(dense)}) {
    refuse("{} sparse values have indices of shape {}", count, to_string(indices.shape()));
  }
  const Shape flat = {std::reduce(dense.begin(), dense.end(), int64_t{1}, std::multiplies())};
  const Shape& sizes = indices.shape().size() == 1 ? flat : dense;

  std::vector<size_t> positions(count);
  const int64_t* index = indices.elements<const int64_t>().data();
  for (size_t& position : positions) {
    for (const int64_t size : sizes) {
      if (*index < 0 || *index >= size) {
        refuse("the sparse index {} lies outside {}", *index, to_string(dense));
      }
      position = position * size + *index++;
    }
  }
  return positions;
}

Tensor scattered(const Tensor& values, const std::vector<size_t>& positions, const Shape& shape) {
  Tensor dense = Tensor::create(values.dtype(), shape).value();
  std::memset(dense.data(), 0, dense.bytes());

  for (size_t entry = 0; entry < positions.size(); ++entry) {
    sdk::copy_elements(values.dtype(), values.data(), entry, dense.data(), positions[entry], 1);
  }
  return with_own_text(dense);
}

}  // namespace

OnnxSource OnnxSource::open(const std::string& path) {
  InputFile file = open_file(path);
  return {std::move(file), fs::absolute(path).parent_path(), fs::canonical(path).parent_path()};
}

DataType data_type_of(int32_t onnx_code) {
  if (onnx_code == onnx::TensorProto::UNDEFINED) {
    refuse("has no element type");
  }

  const auto dtype = static_cast<DataType>(onnx_code);
  if (sdk::type_storage(dtype).bits == 0) {
    const std::string name = onnx::TensorProto::DataType_IsValid(onnx_code)
                                 ? onnx::TensorProto::DataType_Name(onnx_code)
                                 : std::to_string(onnx_code);
    fail(StatusCode::kNotImplemented, "tensors of type {} are not implemented", name);
  }
  return dtype;
}

Constant OnnxTensors::constant(const onnx::TensorProto& proto) {
  const DataType dtype = data_type_of(proto.data_type());

  // Their elements are pointers, which must never be read from a file.
  if (dtype == DataType::kString) {
    const auto& texts = proto.string_data();
    return Constant::of(Tensor::of_strings(shape_of(proto), {texts.begin(), texts.end()}).value());
  }

  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    return external(proto, byte_size(dtype, shape_of(proto)).value());
  }

  if (proto.has_segment()) {
    const auto& segment = proto.segment();
    return in_file(proto, source_.file, segment.begin(), segment.end() - segment.begin());
  }

  const InputFile held = InputFile::hold(bytes_in_message(proto, dtype));
  return Constant::of(in_file(proto, held, 0, held.size()).load().value());
}

// The dense form waits for a plan, which knows how much memory it may take.
Constant OnnxTensors::constant(const onnx::SparseTensorProto& proto) {
  const Tensor values = constant(proto.values()).load().value();
  const Shape shape(proto.dims().begin(), proto.dims().end());
  byte_size(values.dtype(), shape).status().check();

  std::vector<size_t> positions;
  if (const auto count = static_cast<int64_t>(values.size()); count > 0) {
    positions = sparse_positions(constant(proto.indices()).load().value(), count, shape);
  }
  return {values.dtype(), shape,
          [=] { return capture([&] { return scattered(values, positions, shape); }); }};
}

Constant OnnxTensors::external(const onnx::TensorProto& proto, size_t bytes) {
  std::string location;
  size_t offset = 0;
  size_t length = bytes;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") {
      location = entry.value();
    } else if (entry.key() == "offset") {
      offset = parse_size(entry);
    } else if (entry.key() == "length") {
      length = parse_size(entry);
    }
  }

  const auto describe = [&] { return fmt::format("its data file '{}'", location); };
  return with_context(describe, [&] {
    const InputFile& file = data_file(location);
    const size_t size = file.size();
    if (offset > size || length > size - offset) {
      refuse("is truncated: it has {} bytes, and the tensor takes {} from byte {}", size, length,
             offset);
    }
    return in_file(proto, file, offset, length);
  });
}

const InputFile& OnnxTensors::data_file(const std::string& location) {
  if (const auto known = data_files_.find(location); known != data_files_.end()) {
    return known->second;
  }
  if (source_.data_folder.empty()) {
    refuse("cannot be found, since the model was given as bytes without a data folder");
  }

  // A model must not be able to read, as its weights, any file that the user can.
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == "..") {
    refuse("must be a relative path inside the model's folder");
  }

  const fs::path path = source_.data_folder / relative;
  if (!fs::exists(path)) {
    refuse("is missing: copy it to {}, beside the model", path.lexically_normal().string());
  }

  const fs::path real = fs::canonical(path);
  const fs::path folder = fs::canonical(source_.data_folder);
  if (!lies_in(real, folder) && !lies_in(real, source_.real_folder) &&
      !lies_in_hub_cache(real, folder)) {
    refuse("is a link to {}, outside the model's folder", real.string());
  }

  // A model may have a file for each of its thousands of tensors.
  constexpr size_t kFilesKeptOpen = 16;
  const InputFile file = open_file(real);

  // If the model has been saved again meanwhile, this may be the data of the new one.
  with_subject("belongs to a model that", [&] { source_.file.require_unchanged(); });
  return data_files_
      .emplace(location, data_files_.size() < kFilesKeptOpen ? file : file.without_descriptor())
      .first->second;
}

NamedTensor read_onnx_tensor(const std::string& path) {
  const OnnxSource source = OnnxSource::open(path);

  onnx::TensorProto proto;
  if (!proto.ParseFromString(without_raw_data(source.file, OnnxMessage::kTensor)) ||
      !proto.has_data_type()) {
    refuse("does not hold an ONNX tensor");
  }

  return {proto.name(), OnnxTensors(source).constant(proto).load().value()};
}

}  // namespace mini_infer
