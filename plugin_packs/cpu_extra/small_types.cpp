// The operators that read or write integers of 2 and 4 bits, and floats of 4 and 8.
#include "plugin_packs/common/cpu/plugin.h"
#include "plugin_packs/common/onnx/elementwise.h"
#include "plugin_packs/common/onnx/movement.h"
#include "plugin_packs/common/onnx/quantization.h"

namespace mini_infer::cpu_packs {
namespace {

// Reads the elements of any type of number.
class NumberReader {
 public:
  explicit NumberReader(const Tensor& tensor) : dtype_(tensor.dtype()), data_(tensor.raw()) {
    for (unsigned code = 0; is_small(dtype_) && code < 1U << type_storage(dtype_).bits; ++code) {
      values_[code] = value_of_code(dtype_, code);
    }
    AllTypes::visit(dtype_, [&]<class T>(TypeTag<T>) {
      read_ = [](const void* data, int64_t index) {
        return static_cast<double>(+static_cast<const T*>(data)[index]);
      };
    });
  }

  double operator[](int64_t index) const {
    return read_ != nullptr ? read_(data_, index) : values_[read_code(dtype_, data_, index)];
  }

 private:
  DataType dtype_;
  const void* data_;
  double (*read_)(const void*, int64_t) = nullptr;
  std::array<float, 256> values_{};
};

// How a number becomes an element of a small type.
struct Encoding {
  bool saturates = true;
  Rounding rounding_of_powers = Rounding::kUp;

  unsigned code(DataType dtype, double value) const {
    if (dtype == DataType::kFloat8E8M0) {
      return code_of_power(value, rounding_of_powers, saturates);
    }
    return code_of_value(dtype, value, saturates);
  }
};

// Output 0 gets value(index) at each index. No two tasks share a byte.
void write_numbers(const Call& call, const Encoding& encoding,
                   const std::function<double(int64_t)>& value) {
  constexpr int64_t kTaskSize = 1024;
  const OutputTensor y = call.output();
  const DataType dtype = y.dtype();

  call.parallel_for(ceil_divide(y.size(), kTaskSize), [&](int64_t task, int /*worker*/) {
    const int64_t first = task * kTaskSize;
    const int64_t count = min(kTaskSize, y.size() - first);
    std::array<double, kTaskSize> values;
    for (int64_t index = 0; index < count; ++index) {
      values[index] = value(first + index);
    }

    void* target = advance(y.raw(), static_cast<int64_t>(bytes_for(dtype, first)));
    if (!is_small(dtype)) {
      cpu::cast_kernel(ScalarType::kFloat64, scalar_type(dtype))(target, count, values.data());
      return;
    }
    std::memset(target, 0, bytes_for(dtype, count));
    for (int64_t index = 0; index < count; ++index) {
      write_code(dtype, target, index, encoding.code(dtype, values[index]));
    }
  });
}

template <class Derived, class Param>
class SmallTypePlugin : public CPUPlugin<Derived, Param> {
 public:
  using Types = AnyType;

  // The others are left to the usual plugins.
  static bool accept(Node node) {
    bool has_small_type = is_small(node.output().dtype());
    for (int index = 0; index < node.input_count(); ++index) {
      has_small_type = has_small_type || (node.input(index) && is_small(node.input(index).dtype()));
    }
    return has_small_type;
  }

  static void formats(Formats& formats) {
    if (formats.dtype() == formats.node().input(0).dtype()) {
      formats.add();
    }
  }
};

struct SmallCast : SmallTypePlugin<SmallCast, CastParam> {
  void enqueue(const Call& call) const {
    const Tensor x = call.input(0);
    const DataType to = call.output().dtype();
    const NumberReader numbers(x);

    if (!is_small_integer(to)) {
      const auto rounding =
          choice<Rounding>("round_mode", param().round_mode, {"up", "down", "nearest"});
      write_numbers(call, {param().saturate, rounding}, [&](int64_t i) { return numbers[i]; });
    } else if (is_float(x.dtype()) || (is_small(x.dtype()) && !is_small_integer(x.dtype()))) {
      write_numbers(call, {}, [&](int64_t i) { return nearest_or_zero(to, numbers[i]); });
    } else {
      write_numbers(call, {}, [&](int64_t i) { return low_bits(to, x, numbers, i); });
    }
  }

 private:
  // ONNX leaves the result undefined for a float that is out of range. Its reference gives 0.
  static double nearest_or_zero(DataType dtype, double number) {
    const double nearest = std::nearbyint(number);
    return value_of_code(dtype, code_of_value(dtype, nearest)) == nearest ? nearest : 0;
  }

  // Not by way of a double, which would lose those of a large integer.
  static double low_bits(DataType dtype, const Tensor& x, const NumberReader& numbers, int64_t i) {
    const int64_t integer = size_of(x.dtype()) == sizeof(int64_t)
                                ? static_cast<const int64_t*>(x.raw())[i]
                                : static_cast<int64_t>(numbers[i]);
    return value_of_code(dtype, integer & ((1 << type_storage(dtype).bits) - 1));
  }
};

// Finds the scale and the zero point of each element.
class Scales {
 public:
  Scales(const Call& call, const QuantizeParam& param)
      : scales_(call.input(QuantizeParam::kScale)), block_size_(max<int64_t>(param.block_size, 1)) {
    if (call.has_input(QuantizeParam::kZeroPoint)) {
      zero_points_.emplace(call.input(QuantizeParam::kZeroPoint));
    }
    has_blocks_ = param.block_size > 0;
    if (has_blocks_ || call.input(QuantizeParam::kScale).size() != 1) {
      axis_ = split_at(call.input(QuantizeParam::kData), param.axis);
    }
  }

  std::pair<float, float> at(int64_t index) const {
    int64_t place = index / axis_.inner % axis_.length;
    if (has_blocks_) {
      const int64_t outer = index / axis_.inner / axis_.length;
      const int64_t block = outer * ceil_divide(axis_.length, block_size_) + place / block_size_;
      place = block * axis_.inner + index % axis_.inner;
    }
    return {scales_[place], zero_points_ ? (*zero_points_)[place] : 0};
  }

 private:
  NumberReader scales_;
  std::optional<NumberReader> zero_points_;
  int64_t block_size_;
  bool has_blocks_ = false;
  AxisSplit axis_{1, 1, 1};
};

// What a quotient is after it has been computed in that type.
float rounded_as(DataType dtype, float value) {
  return dtype == DataType::kFloat16    ? float{Half(value)}
         : dtype == DataType::kBFloat16 ? float{BFloat16(value)}
                                        : value;
}

struct SmallQuantize : SmallTypePlugin<SmallQuantize, QuantizeParam> {
  void enqueue(const Call& call) const {
    const DataType given = call.input(QuantizeParam::kData).dtype();
    const DataType result = call.output().dtype();
    const DataType precision = param().precision != 0 ? type_from_code(param().precision)
                               : given == call.input(QuantizeParam::kScale).dtype()
                                   ? given
                                   : DataType::kFloat32;
    const bool rounds = is_small_integer(result) || !is_small(result);
    const std::pair<double, double> range = range_of(result);

    const NumberReader x(call.input(QuantizeParam::kData));
    const Scales scales(call, param());
    write_numbers(call, {.saturates = param().saturate}, [&](int64_t index) -> double {
      const auto [scale, zero_point] = scales.at(index);
      const float quotient = rounded_as(precision, static_cast<float>(x[index]) / scale);
      if (!rounds) {
        return zero_point != 0 ? quotient + zero_point : quotient;
      }
      return std::fmin(std::fmax(std::nearbyint(quotient) + zero_point, range.first), range.second);
    });
  }

 private:
  // A small type saturates as it is encoded.
  static std::pair<double, double> range_of(DataType dtype) {
    std::pair<double, double> range = {-HUGE_VAL, HUGE_VAL};
    TypeList<int8_t, uint8_t, int16_t, uint16_t>::visit(dtype, [&]<class T>(TypeTag<T>) {
      range = {std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
    });
    return range;
  }
};

struct SmallDequantize : SmallTypePlugin<SmallDequantize, QuantizeParam> {
  void enqueue(const Call& call) const {
    const NumberReader x(call.input(QuantizeParam::kData));
    const Scales scales(call, param());
    write_numbers(call, {}, [&](int64_t index) {
      const auto [scale, zero_point] = scales.at(index);
      return static_cast<float>(x[index] - zero_point) * scale;
    });
  }
};

// cpu_basic has the types whose elements are whole bytes.
struct PackedTranspose : SmallTypePlugin<PackedTranspose, TransposeParam> {
  static bool accept(Node node) { return type_storage(node.input(0).dtype()).block > 1; }

  void enqueue(const Call& call) const {
    const Tensor source = call.input(0);
    const std::vector<int> permutation = param().permutation(source.rank());

    const NumberReader x(source);
    write_numbers(call, {}, [&](int64_t index) {
      int64_t offset = 0;
      for (auto axis = permutation.rbegin(); axis != permutation.rend(); ++axis) {
        offset += index % source.dims()[*axis] * source.strides()[*axis];
        index /= source.dims()[*axis];
      }
      return x[offset];
    });
  }
};

MINI_INFER_ON_LOAD add_plugins<SmallCast>({"Cast", "CastLike"}, small_types());
REGISTER_PLUGIN(SmallQuantize, "", "QuantizeLinear").accepts(small_types());
REGISTER_PLUGIN(SmallDequantize, "", "DequantizeLinear").accepts(small_types());
REGISTER_PLUGIN(PackedTranspose, "", "Transpose").accepts(small_types());

}  // namespace
}  // namespace mini_infer::cpu_packs
