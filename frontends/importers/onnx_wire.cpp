#include "frontends/importers/onnx_wire.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "host/core/error.h"
#include "host/core/limits.h"

namespace mini_infer {
namespace {

enum WireType { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

constexpr uint64_t kSegmentField = 3;
constexpr uint64_t kSegmentBeginField = 1;
constexpr uint64_t kSegmentEndField = 2;
constexpr uint64_t kRawDataField = 9;

constexpr size_t kLargeBytes = 4096;

struct Nesting {
  OnnxMessage parent;
  uint64_t field;
  OnnxMessage child;
};

// Every way from a model down to a tensor that the importer reads.
constexpr Nesting kNestings[] = {
    {OnnxMessage::kModel, 7, OnnxMessage::kGraph},
    {OnnxMessage::kModel, 25, OnnxMessage::kFunction},
    {OnnxMessage::kFunction, 7, OnnxMessage::kNode},
    {OnnxMessage::kFunction, 11, OnnxMessage::kAttribute},
    {OnnxMessage::kGraph, 1, OnnxMessage::kNode},
    {OnnxMessage::kGraph, 5, OnnxMessage::kTensor},
    {OnnxMessage::kGraph, 15, OnnxMessage::kSparseTensor},
    {OnnxMessage::kNode, 5, OnnxMessage::kAttribute},
    {OnnxMessage::kAttribute, 5, OnnxMessage::kTensor},
    {OnnxMessage::kAttribute, 6, OnnxMessage::kGraph},
    {OnnxMessage::kAttribute, 22, OnnxMessage::kSparseTensor},
    {OnnxMessage::kSparseTensor, 1, OnnxMessage::kTensor},
    {OnnxMessage::kSparseTensor, 2, OnnxMessage::kTensor},
};

std::optional<OnnxMessage> child_of(OnnxMessage parent, uint64_t field) {
  for (const Nesting& nesting : kNestings) {
    if (nesting.parent == parent && nesting.field == field) {
      return nesting.child;
    }
  }
  return std::nullopt;
}

void put_varint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) {
    out += static_cast<char>(value | 0x80);
  }
  out += static_cast<char>(value);
}

void put_number(std::string& out, uint64_t field, uint64_t value) {
  put_varint(out, field << 3 | kVarint);
  put_varint(out, value);
}

void put_message(std::string& out, uint64_t field, const std::string& message) {
  put_varint(out, field << 3 | kBytes);
  put_varint(out, message.size());
  out += message;
}

struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - begin; }
};

// The part of the file around the last byte that was asked for.
class Window {
 public:
  explicit Window(const InputFile& file) : file_(file) {}

  uint64_t file_size() const { return file_.size(); }

  uint8_t byte_at(uint64_t offset) {
    if (offset - start_ >= bytes_.size()) {
      start_ = offset;
      bytes_ = file_.read(offset, std::min(kWindowBytes, file_.size() - offset));
    }
    return bytes_[offset - start_];
  }

  void append_to(std::string& out, Range range) const {
    if (range.begin >= start_ && range.end <= start_ + bytes_.size()) {
      out.append(bytes_, range.begin - start_, range.size());
    } else {
      out.resize(out.size() + range.size());
      file_.read(range.begin, range.size(), out.data() + out.size() - range.size());
    }
  }

 private:
  static constexpr uint64_t kWindowBytes = uint64_t{16} << 10;

  const InputFile& file_;
  uint64_t start_ = 0;
  std::string bytes_;
};

struct WireField {
  uint64_t number = 0;
  Range whole;
  std::optional<Range> payload;  // Of a string or a nested message.
};

class FieldReader {
 public:
  FieldReader(Window& file, Range message)
      : file_(file), rest_(message), is_whole_file_(message.size() == file.file_size()) {}

  bool done() const { return rest_.size() == 0; }

  WireField next() {
    const uint64_t start = rest_.begin;
    const uint64_t tag = varint();

    WireField field{.number = tag >> 3};
    switch (tag & 7) {
      case kVarint:
        varint();
        break;
      case kFixed64:
        take(8);
        break;
      case kFixed32:
        take(4);
        break;
      case kBytes:
        field.payload = take(varint());
        break;
      default:
        damaged();
    }
    if (field.number == 0) {
      damaged();
    }

    field.whole = {start, rest_.begin};
    return field;
  }

 private:
  [[noreturn]] void damaged() const { refuse("is damaged near byte {}", rest_.begin); }

  Range take(uint64_t size) {
    if (size > rest_.size()) {
      if (!is_whole_file_) {
        damaged();
      }
      refuse(
          "is truncated: it has {} bytes, and at least {} more are missing. Copy or fetch it again",
          file_.file_size(), size - rest_.size());
    }

    rest_.begin += size;
    return {rest_.begin - size, rest_.begin};
  }

  uint64_t varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint8_t byte = file_.byte_at(take(1).begin);
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) {
        return value;
      }
    }
    damaged();
  }

  Window& file_;
  Range rest_;
  bool is_whole_file_;
};

std::string slim(Window& file, Range message, OnnxMessage kind, int depth) {
  // The main graph is no body.
  if (kind == OnnxMessage::kGraph && depth++ > limits::kBodyDepth) {
    refuse("nests its graphs more than {} deep", limits::kBodyDepth);
  }

  std::string out;
  for (FieldReader reader(file, message); !reader.done();) {
    const WireField field = reader.next();
    const bool in_tensor = kind == OnnxMessage::kTensor && field.payload;
    if (in_tensor && field.number == kSegmentField) {
      fail(StatusCode::kNotImplemented, "has a tensor in segments, which is not supported");
    }

    if (in_tensor && field.number == kRawDataField && field.payload->size() >= kLargeBytes) {
      std::string segment;
      put_number(segment, kSegmentBeginField, field.payload->begin);
      put_number(segment, kSegmentEndField, field.payload->end);
      put_message(out, kSegmentField, segment);
    } else if (const auto child = child_of(kind, field.number); child && field.payload) {
      put_message(out, field.number, slim(file, *field.payload, *child, depth));
    } else {
      file.append_to(out, field.whole);
    }
  }
  return out;
}

}  // namespace

std::string without_raw_data(const InputFile& file, OnnxMessage root) {
  Window window(file);
  return slim(window, {0, file.size()}, root, 0);
}

}  // namespace mini_infer
