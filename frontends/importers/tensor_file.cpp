#include "mini_infer/importers/tensor_file.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "frontends/importers/draft_file.h"
#include "frontends/importers/files.h"
#include "frontends/importers/onnx_tensors.h"
#include "host/core/error.h"
#include "host/core/text.h"

namespace mini_infer {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// NumPy has no bfloat16, and saves the one from ml_dtypes as two opaque bytes.
constexpr std::pair<std::string_view, DataType> kTypeCodes[] = {
    {"f2", DataType::kFloat16},  {"f4", DataType::kFloat32}, {"f8", DataType::kFloat64},
    {"i1", DataType::kInt8},     {"i2", DataType::kInt16},   {"i4", DataType::kInt32},
    {"i8", DataType::kInt64},    {"u1", DataType::kUInt8},   {"u2", DataType::kUInt16},
    {"u4", DataType::kUInt32},   {"u8", DataType::kUInt64},  {"b1", DataType::kBool},
    {"V2", DataType::kBFloat16},
};

struct NpyHeader {
  DataType dtype = DataType::kUndefined;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

// The header is a Python dict. Returns the text from a key's value on.
std::string_view from_value(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t value = header.find_first_not_of(": ", colon);
  if (value == std::string_view::npos) {
    refuse("is damaged: its header has no '{}'", key);
  }
  return header.substr(value);
}

NpyHeader parse_header(std::string_view text) {
  NpyHeader header;
  header.fortran_order = from_value(text, "fortran_order").starts_with("True");

  const std::string_view quoted = from_value(text, "descr").substr(1);
  const std::string_view descr = quoted.substr(0, quoted.find_first_of("'\""));
  for (const auto& [code, dtype] : kTypeCodes) {
    if (descr.size() == code.size() + 1 && descr.ends_with(code)) {
      header.dtype = dtype;
      header.big_endian = descr.front() == '>';
    }
  }
  if (header.dtype == DataType::kUndefined) {
    refuse("holds elements of the NumPy type '{}': save plain numbers or booleans", descr);
  }

  // Python 2 wrote an L after each size.
  const std::string_view tuple = from_value(text, "shape");
  for (const std::string& item : split(tuple.substr(0, tuple.find(')')), "(, L")) {
    const char* end = item.data() + item.size();
    const auto parsed = std::from_chars(item.data(), end, header.shape.emplace_back());
    if (parsed.ec != std::errc() || parsed.ptr != end) {
      refuse("is damaged: its shape has the size '{}'", item);
    }
  }
  return header;
}

// Walks the source in its own order, in which the first axis changes fastest.
void copy_from_fortran_order(const char* source, const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const size_t size = sdk::size_of(tensor.dtype());

  for (size_t element = 0; element < tensor.size(); ++element) {
    size_t rest = element;
    size_t position = 0;
    for (const int64_t dim : shape) {
      position = position * dim + rest % dim;
      rest /= dim;
    }
    std::memcpy(static_cast<char*>(tensor.data()) + position * size, source + element * size, size);
  }
}

Tensor decode(const NpyHeader& header, std::string_view data) {
  const size_t bytes = byte_size(header.dtype, header.shape).value();
  if (data.size() != bytes) {
    refuse("{}: {}{} needs {} bytes, but {} are stored",
           data.size() < bytes ? "is truncated" : "holds more than one array",
           sdk::name_of(header.dtype), to_string(header.shape), bytes, data.size());
  }

  Tensor tensor = Tensor::create(header.dtype, header.shape).value();
  auto* elements = static_cast<char*>(tensor.data());
  if (header.fortran_order) {
    copy_from_fortran_order(data.data(), tensor);
  } else {
    std::memcpy(elements, data.data(), bytes);
  }

  const size_t size = sdk::size_of(header.dtype);
  for (size_t offset = 0; header.big_endian && offset < bytes; offset += size) {
    std::reverse(elements + offset, elements + offset + size);
  }
  if (header.dtype == DataType::kBool) {
    std::replace_if(elements, elements + bytes, [](char byte) { return byte != 0; }, 1);
  }
  return tensor;
}

Tensor read_npy(const std::string& path) {
  const FileBytes file = FileBytes::map(path);
  std::string_view rest = file.bytes();
  if (!rest.starts_with(kMagic)) {
    refuse("is not a .npy file{}", rest.starts_with("PK") ? ", but an archive such as .npz" : "");
  }

  const auto take = [&](size_t size) {
    if (size > rest.size()) {
      refuse("is truncated in its header");
    }
    const std::string_view taken = rest.substr(0, size);
    rest.remove_prefix(size);
    return taken;
  };

  take(kMagic.size());
  const size_t length_bytes = take(2).front() == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, take(length_bytes).data(), length_bytes);

  const NpyHeader header = parse_header(take(length));
  return decode(header, rest);
}

std::string npy_header(const Tensor& tensor) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kPreamble = kMagic.size() + 4;

  const auto* type =
      std::find_if(std::begin(kTypeCodes), std::end(kTypeCodes),
                   [&](const auto& entry) { return entry.second == tensor.dtype(); });
  std::string dict =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}", type->first,
                  join(tensor.shape(), " ", [](int64_t dim) { return fmt::format("{},", dim); }));
  dict.append(kAlignment - 1 - (kPreamble + dict.size()) % kAlignment, ' ');
  dict += '\n';

  const std::string version_and_length = {1, 0, static_cast<char>(dict.size()),
                                          static_cast<char>(dict.size() >> 8)};
  return std::string(kMagic) + version_and_length + dict;
}

}  // namespace

bool is_tensor_file(const std::string& path) {
  const std::string extension = extension_of(path);
  return extension == ".npy" || extension == ".pb";
}

Result<NamedTensor> read_tensor(const std::string& path) {
  const auto read = [&]() -> NamedTensor {
    if (!is_tensor_file(path)) {
      refuse("is no tensor file: those end in .npy or .pb");
    }
    return extension_of(path) == ".pb" ? read_onnx_tensor(path) : NamedTensor{"", read_npy(path)};
  };
  return capture([&] { return with_context([&] { return path; }, read); });
}

Status write_npy(const std::string& path, const Tensor& tensor) {
  return capture([&] {
    if (!tensor || !tensor.device().is_cpu()) {
      refuse("{}: only a tensor in host memory can be written", path);
    }
    write_file(path,
               {npy_header(tensor), {static_cast<const char*>(tensor.data()), tensor.bytes()}});
  });
}

}  // namespace mini_infer
