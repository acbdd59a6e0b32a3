// Pack and Unpack: along an axis, groups of small digits become codes in a stream of bits.
#include <bit>

#include "plugin_packs/cpu_extra/rules.h"

namespace mini_infer::cpu_packs {
namespace {

struct DigitCode {
  uint64_t radix = 2;
  int64_t digits = 1;
  uint64_t limit = 2;  // radix to the power of digits

  int64_t bits() const { return std::bit_width(limit - 1); }

  Dim words_for(Dim count, DataType word) const {
    return ceil_divide(ceil_divide(count, digits) * bits(),
                       8 * static_cast<int64_t>(size_of(word)));
  }
};

struct PackingParam {
  std::optional<int64_t> bits;
  std::optional<int64_t> radix;
  std::optional<int64_t> group_size;
  int64_t axis = -1;
  int64_t output_type = MI_UINT8;

  void fields(Fields& field) {
    field("bits", bits);
    field("radix", radix);
    field("group_size", group_size);
    field("axis", axis);
    field("output_type", output_type);
  }

  DigitCode code() const {
    require(bits ? !radix && !group_size : radix && group_size,
            "it needs either bits, or radix and group_size");
    require(bits.value_or(1) >= 1 && bits.value_or(1) <= 8, "bits must be from 1 to 8");
    DigitCode code{static_cast<uint64_t>(radix.value_or(1 << bits.value_or(0))),
                   group_size.value_or(1), 1};
    require(code.radix >= 2 && code.radix <= 256 && code.digits >= 1,
            "radix must be from 2 to 256, and group_size positive");

    for (int64_t digit = 0; digit < code.digits; ++digit) {
      require(code.limit <= INT64_MAX / code.radix, "a group's code does not fit in int64");
      code.limit *= code.radix;
    }
    return code;
  }
};

void require_word_type(DataType dtype) {
  require(dtype == DataType::kUInt8 || dtype == DataType::kUInt32, "words must be uint8 or uint32");
}

// Calls visit(digit_offset, digit_count, byte_of) for each group. byte_of(bit) gives the offset and
// the mask of one of its code's bits. Words are little-endian.
template <class Visit>
void for_each_group(const DigitCode& code, const Tensor& digits, const Tensor& words, int64_t axis,
                    const Visit& visit) {
  const AxisSplit split = split_at(digits, axis);
  const int64_t word_count = split_at(words, axis).length;
  const int64_t word_bytes = element_bytes(words);

  for (int64_t line = 0; line < split.outer * split.inner; ++line) {
    const auto offset_in = [&](int64_t length, int64_t index) {
      return (line / split.inner * length + index) * split.inner + line % split.inner;
    };
    for (int64_t first = 0; first < split.length; first += code.digits) {
      const auto byte_of = [&](int64_t bit) {
        const int64_t position = first / code.digits * code.bits() + bit;
        const int64_t byte = position / 8;
        return std::pair(offset_in(word_count, byte / word_bytes) * word_bytes + byte % word_bytes,
                         static_cast<uint8_t>(1 << position % 8));
      };
      visit(offset_in(split.length, first), min(code.digits, split.length - first), byte_of);
    }
  }
}

struct Pack : MovingPlugin<Pack, PackingParam> {
  static void infer_output_shapes(ShapeContext& node, const PackingParam& param) {
    const DataType word = type_from_code(param.output_type);
    require_word_type(word);
    require(node.input(0).dtype() == DataType::kUInt8, "the input must be uint8");

    Shape shape = node.input(0).shape();
    Dim& length = shape[normalize_axis(param.axis, node.input(0).rank())];
    length = param.code().words_for(length, word);
    node.set_output(0, word, shape);
  }

  void enqueue(const Call& call) const {
    const DigitCode code = param().code();
    const auto* digits = call.input(0).data<uint8_t>();
    auto* bytes = static_cast<uint8_t*>(call.output().raw());
    const int64_t stride = split_at(call.input(0), param().axis).inner;

    fill(call, call.output(), {});
    for_each_group(code, call.input(0), call.output(), param().axis,
                   [&](int64_t offset, int64_t count, const auto& byte_of) {
                     uint64_t number = 0;
                     for (int64_t i = count - 1; i >= 0; --i) {
                       const uint8_t digit = digits[offset + i * stride];
                       require(digit < code.radix, "the digit ", digit, " does not exist in radix ",
                               code.radix);
                       number = number * code.radix + digit;
                     }
                     for (; number != 0; number &= number - 1) {
                       const auto [byte, mask] = byte_of(std::countr_zero(number));
                       bytes[byte] |= mask;
                     }
                   });
  }
};

struct Unpack : MovingPlugin<Unpack, PackingParam> {
  static void infer_output_shapes(ShapeContext& node, const PackingParam& param) {
    const Value x = node.input(0);
    require_word_type(x.dtype());
    const int axis = normalize_axis(param.axis, x.rank());

    Shape shape = x.shape();
    shape[axis] = size_from(node, 1);
    if (known_integer(node, 1)) {
      node.require(x.dim(axis) == param.code().words_for(shape[axis], x.dtype()),
                   "the input must have just the words that count needs");
    }
    node.set_output(0, DataType::kUInt8, shape);
  }

  void enqueue(const Call& call) const {
    const DigitCode code = param().code();
    const auto* bytes = static_cast<const uint8_t*>(call.input(0).raw());
    auto* digits = call.output().data<uint8_t>();
    const int64_t stride = split_at(call.output(), param().axis).inner;

    for_each_group(code, call.output(), call.input(0), param().axis,
                   [&](int64_t offset, int64_t count, const auto& byte_of) {
                     uint64_t number = 0;
                     for (int64_t bit = code.bits() - 1; bit >= 0; --bit) {
                       const auto [byte, mask] = byte_of(bit);
                       number = 2 * number + ((bytes[byte] & mask) != 0 ? 1 : 0);
                     }
                     require(number < code.limit, "the code ", number,
                             " stands for no group of digits");
                     for (int64_t i = 0; i < count; ++i, number /= code.radix) {
                       digits[offset + i * stride] = static_cast<uint8_t>(number % code.radix);
                     }
                   });
  }
};

REGISTER_PLUGIN(Pack, "", "Pack").versions(29);
REGISTER_PLUGIN(Unpack, "", "Unpack").versions(29).inputs(2);

}  // namespace
}  // namespace mini_infer::cpu_packs
