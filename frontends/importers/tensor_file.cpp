#include "mini_infer/importers/tensor_file.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <functional>

#include "frontends/config/nearest.h"
#include "frontends/importers/draft_file.h"
#include "frontends/importers/files.h"
#include "frontends/importers/npy_strings.h"
#include "frontends/importers/onnx_tensors.h"
#include "frontends/importers/zip_archive.h"
#include "host/core/elements.h"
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
  std::optional<NpyText> text;

  size_t element_bytes() const { return text ? text->element_bytes() : sdk::size_of(dtype); }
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
    }
  }
  header.big_endian = descr.starts_with('>');
  header.text = descr.empty() ? std::nullopt : NpyText::parse(descr.substr(1));
  if (header.text) {
    header.dtype = DataType::kString;
  }

  if (header.dtype == DataType::kUndefined) {
    refuse("holds elements of the NumPy type '{}': save plain numbers, booleans or strings{}",
           descr, descr.ends_with('O') ? ", as array.astype(str) gives" : "");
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
void copy_from_fortran_order(std::string_view source, const NpyHeader& header, char* target) {
  const size_t size = header.element_bytes();

  for (size_t element = 0; element < source.size() / size; ++element) {
    size_t rest = element;
    size_t position = 0;
    for (const int64_t dim : header.shape) {
      position = position * dim + rest % dim;
      rest /= dim;
    }
    source.copy(target + position * size, size, element * size);
  }
}

// The bytes of a .npy file, which may come out of an archive.
struct NpyStream {
  size_t bytes_left = 0;
  std::function<void(char* target, size_t count)> read;

  std::string take(size_t count) {
    if (count > bytes_left) {
      refuse("is truncated in its header");
    }
    std::string taken(count, '\0');
    read(taken.data(), count);
    bytes_left -= count;
    return taken;
  }
};

Tensor read_elements(const NpyHeader& header, NpyStream& stream) {
  const size_t count = byte_size(DataType::kUInt8, header.shape).value();
  const Shape of_bytes = {static_cast<int64_t>(count),
                          static_cast<int64_t>(header.element_bytes())};
  const size_t bytes = byte_size(DataType::kUInt8, of_bytes).value();
  if (stream.bytes_left != bytes) {
    refuse("{}: {}{} needs {} bytes, but {} are stored",
           stream.bytes_left < bytes ? "is truncated" : "holds more than one array",
           sdk::name_of(header.dtype), to_string(header.shape), bytes, stream.bytes_left);
  }

  Storage storage = Storage::allocate(bytes).value();
  auto* elements = static_cast<char*>(storage.data());
  if (header.fortran_order) {
    copy_from_fortran_order(stream.take(bytes), header, elements);
  } else {
    stream.read(elements, bytes);
  }

  const size_t size = header.text ? header.text->character_bytes() : header.element_bytes();
  for (size_t offset = 0; header.big_endian && offset < bytes; offset += size) {
    std::reverse(elements + offset, elements + offset + size);
  }
  if (header.dtype == DataType::kBool) {
    std::replace_if(elements, elements + bytes, [](char byte) { return byte != 0; }, 1);
  }
  return header.text ? header.text->decode({elements, bytes}, header.shape)
                     : Tensor::create(header.dtype, header.shape, std::move(storage)).value();
}

Tensor read_npy(NpyStream stream) {
  const std::string magic = stream.take(std::min(kMagic.size(), stream.bytes_left));
  if (magic != kMagic) {
    refuse("is not a .npy file{}", magic.starts_with("PK") ? ", but an archive such as .npz" : "");
  }

  const size_t length_bytes = stream.take(2).front() == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, stream.take(length_bytes).data(), length_bytes);

  const NpyHeader header = parse_header(stream.take(length));
  return read_elements(header, stream);
}

Tensor read_npy_file(const std::string& path) {
  const InputFile file = open_file(path);
  uint64_t offset = 0;
  const auto read = [&](char* target, size_t count) {
    file.read(offset, count, target);
    offset += count;
  };
  return read_npy({file.size(), read});
}

std::vector<std::string> array_names(const ZipArchive& archive) {
  constexpr std::string_view kSuffix = ".npy";

  std::vector<std::string> names;
  for (const std::string& member : archive.names()) {
    names.push_back(member.ends_with(kSuffix) ? member.substr(0, member.rfind(kSuffix)) : member);
  }
  if (names.empty()) {
    refuse("holds no arrays");
  }
  return names;
}

NamedTensor read_from_npz(const std::string& path, const std::string& wanted) {
  ZipArchive archive(path);
  const std::vector<std::string> names = array_names(archive);
  const size_t index = names.size() == 1 ? 0 : std::ranges::find(names, wanted) - names.begin();
  if (index == names.size()) {
    refuse("has no array '{}'. {}", wanted, suggestion(wanted, names));
  }

  const auto read_array = [&] {
    const auto read = [&](char* target, size_t count) { archive.read(target, count); };
    Tensor tensor = read_npy({archive.open_member(index), read});
    archive.close_member();
    return tensor;
  };
  const auto describe = [&] { return fmt::format("array '{}'", names[index]); };
  return {names[index], with_context(describe, read_array)};
}

std::string_view code_of(DataType dtype) {
  return std::ranges::find(kTypeCodes, dtype, [](const auto& entry) { return entry.second; })
      ->first;
}

std::string npy_header(std::string_view code, const Shape& shape) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kPreamble = kMagic.size() + 4;

  std::string dict =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}", code,
                  join(shape, " ", [](int64_t dim) { return fmt::format("{},", dim); }));
  dict.append(kAlignment - 1 - (kPreamble + dict.size()) % kAlignment, ' ');
  dict += '\n';

  const std::string version_and_length = {1, 0, static_cast<char>(dict.size()),
                                          static_cast<char>(dict.size() >> 8)};
  return std::string(kMagic) + version_and_length + dict;
}

}  // namespace

bool is_tensor_file(const std::string& path) {
  const std::string extension = extension_of(path);
  return extension == ".npy" || extension == ".npz" || extension == ".pb";
}

Result<NamedTensor> read_tensor(const std::string& path) {
  return read_tensor(path, "");
}

Result<NamedTensor> read_tensor(const std::string& path, const std::string& array) {
  const auto read = [&]() -> NamedTensor {
    const std::string extension = extension_of(path);
    if (extension == ".npy") {
      return {"", read_npy_file(path)};
    }
    if (extension == ".npz") {
      return read_from_npz(path, array);
    }
    if (extension == ".pb") {
      return read_onnx_tensor(path);
    }
    refuse("is no tensor file: those end in .npy, .npz or .pb");
  };
  return capture([&] { return with_context([&] { return path; }, read); });
}

Result<std::vector<std::string>> npz_names(const std::string& path) {
  const auto list = [&] { return array_names(ZipArchive(path)); };
  return capture([&] { return with_context([&] { return path; }, list); });
}

Status write_npy(const std::string& path, const Tensor& tensor) {
  return capture([&] {
    if (!tensor || !tensor.device().is_cpu()) {
      refuse("{}: only a tensor in host memory can be written", path);
    }

    if (tensor.dtype() == DataType::kString) {
      const NpyText text = NpyText::fitting(tensor);
      write_file(path, {npy_header(text.code(), tensor.shape()), text.encode(tensor)});
      return;
    }

    // NumPy has none of the small types.
    const Tensor wide = widened(tensor);
    write_file(path, {npy_header(code_of(wide.dtype()), wide.shape()),
                      {static_cast<const char*>(wide.data()), wide.bytes()}});
  });
}

}  // namespace mini_infer
