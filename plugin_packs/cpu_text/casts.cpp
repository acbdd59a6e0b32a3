// Cast and CastLike, from and to strings.
#include <charconv>

#include "mini_infer/sdk/builder.h"
#include "plugin_packs/common/cpu/number_text.h"
#include "plugin_packs/common/onnx/elementwise.h"
#include "plugin_packs/cpu_text/text.h"

namespace mini_infer::cpu_packs {
namespace {

// As ONNX Runtime writes it, which is with eight digits even for a double.
std::string float_text(double number) {
  constexpr int kDigits = 8;

  if (!std::isfinite(number)) {
    return std::isnan(number) ? "NaN" : number > 0 ? "INF" : "-INF";
  }
  std::array<char, 32> text;
  const auto written =
      std::to_chars(text.begin(), text.end(), number, std::chars_format::general, kDigits);
  return {text.data(), written.ptr};
}

void print_numbers(const Call& call) {
  const Tensor x = call.input(0);
  const auto print = [&]<class T>(const std::vector<T>& numbers, std::string (*text_of)(T)) {
    std::ranges::transform(numbers, call.output().data<String>(),
                           [&](T number) { return make_string(call, text_of(number)); });
  };

  if (is_float(x.dtype())) {
    print(x.to_vector<double>(), float_text);
  } else if (x.dtype() == DataType::kUInt64) {
    print(x.to_vector<uint64_t>(), std::to_string);
  } else {
    print(x.to_vector<int64_t>(), std::to_string);
  }
}

// Each text becomes a T first, and then the output's type.
template <class T>
void parse_numbers(const Call& call, T (*parse)(std::string_view)) {
  std::vector<T> numbers;
  for (const String text : strings_of(call.input(0))) {
    numbers.push_back(parse(text.view()));
  }

  const OutputTensor y = call.output();
  cpu::cast_kernel(scalar_type(kDataTypeOf<T>), scalar_type(y))(y.raw(), y.size(), numbers.data());
}

struct StringCast : MovingPlugin<StringCast> {
  static bool accept(Node node) {
    return node.input(0).dtype() == DataType::kString || node.output().dtype() == DataType::kString;
  }

  static void formats(Formats& formats) {
    if (formats.dtype() == formats.node().input(0).dtype()) {
      formats.add();
    }
  }

  static void enqueue(const Call& call) {
    const DataType to = call.output().dtype();
    if (call.input(0).dtype() == to) {
      copy_input_to_output(call);
    } else if (to == DataType::kString) {
      print_numbers(call);
    } else if (is_float(to)) {
      parse_numbers(call, parse_float);
    } else {
      parse_numbers(call, parse_integer);
    }
  }
};

// No plugin takes strings and a small type together, so the cast goes by way of doubles.
void split_cast(Node node, Builder& build) {
  const Value x = node.input(0);
  const DataType to = node.output().dtype();
  if (x.dtype() == DataType::kString || to == DataType::kString) {
    auto param = node.param<CastParam>();
    param.to = static_cast<int64_t>(to);
    build.replace(node.output(), build.op("Cast", {build.cast(x, DataType::kFloat64)}, param));
  }
}

MINI_INFER_ON_LOAD add_plugins<StringCast>({"Cast", "CastLike"}, {DataType::kString});
REGISTER_DECOMPOSITION(split_cast, "", "Cast").accepts(opt_in_types());
REGISTER_DECOMPOSITION(split_cast, "", "CastLike").accepts(opt_in_types());

}  // namespace
}  // namespace mini_infer::cpu_packs
