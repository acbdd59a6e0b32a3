// What a quantised model does between its layers, done on the bytes. A byte has only 256 values, so
// any elementwise function of one, with all its roundings, is a table.

#include <array>
#include <cmath>
#include <numeric>

#include "kernels/cpu/activation.h"
#include "kernels/cpu/narrow/quantization.h"
#include "plugin_packs/common/cpu/glue.h"
#include "plugin_packs/common/fusion/integer_layer.h"
#include "plugin_packs/common/onnx/movement.h"
#include "plugin_packs/common/onnx/patterns.h"
#include "plugin_packs/common/onnx/quantization.h"

namespace mini_infer::cpu {
namespace {

using namespace onnx_ops;
using fusion::kCpu;
using fusion::storage_of;

constexpr const char* kLookUp = "LookUp";

// After the nodes that can work on bytes themselves have taken their conversions.
constexpr int32_t kPhaseTables = fusion::kPhaseRemainder - 1;

constexpr int kEntries = 256;
using Bytes = std::array<uint8_t, kEntries>;
using Floats = std::array<float, kEntries>;

Bytes every_byte() {
  Bytes bytes;
  std::iota(bytes.begin(), bytes.end(), 0);
  return bytes;
}

// LookUp (bytes, table) -> bytes of the table's type. An entry's place is the input's bit pattern.
struct LookUp : sdk::CPUPlugin<LookUp, sdk::NoParam> {
  using Types = sdk::AnyType;

  static void infer_output_shapes(ShapeContext& node) {
    const Value table = node.input(1);
    require(fusion::is_byte(node.input(0).dtype()), "the input must be bytes");
    require(fusion::is_byte(table.dtype()) && table.is_constant() &&
                same_shape(table.shape(), {kEntries}),
            "the table must be a constant of 256 bytes");
    node.set_output(0, table.dtype(), node.input(0).shape());
  }

  static void formats(sdk::Formats& formats) {
    if (formats.dtype() == formats.node().input(0).dtype()) {
      formats.add();
      formats.add().input(0, kChannelsLast).output(0, kChannelsLast);
    }
  }

  static void enqueue(const sdk::Call& call) {
    look_up(static_cast<const uint8_t*>(call.input(0).raw()), call.output().size(),
            static_cast<const uint8_t*>(call.input(1).raw()),
            static_cast<uint8_t*>(call.output().raw()), parallel_of(call));
  }
};

template <class Function>
Floats combined(const Floats& a, const Floats& b, Function function) {
  Floats result;
  std::ranges::transform(a, b, result.begin(), function);
  return result;
}

// Works out a float value for every byte that the one tensor behind it could hold.
class Tabulator {
 public:
  Value source() const { return source_; }

  // Nothing if the value depends on anything else, or on an operator that is not known here.
  std::optional<Floats> evaluate(Value value) {
    if (value.dtype() != DataType::kFloat32 || ++visits_ > kMostVisits) {
      return std::nullopt;
    }
    if (const auto number = scalar(value)) {
      Floats same;
      same.fill(*number);
      return same;
    }

    const Node node = value.producer();
    if (node.is("DequantizeLinear")) {
      return evaluate_conversion(node);
    }
    if (node.is("Add") || node.is("Sub") || node.is("Mul") || node.is("Div")) {
      return evaluate_arithmetic(node);
    }
    return evaluate_function(node);
  }

 private:
  // Values that are read twice are visited twice, so the walk needs a bound.
  static constexpr int kMostVisits = 32;

  std::optional<Bytes> evaluate_bytes(Value value) {
    Bytes bytes = every_byte();
    if (value.is_constant()) {
      if (!product(value.shape()).is(1)) {
        return std::nullopt;
      }
      bytes.fill(*static_cast<const uint8_t*>(value.constant().raw()));
      return bytes;
    }

    if (const Node earlier = value.producer(); earlier.is(kLookUp, kCpu.domain)) {
      const void* table = earlier.input(1).constant().raw();
      std::copy_n(static_cast<const uint8_t*>(table), kEntries, bytes.begin());
      value = earlier.input(0);
    }
    if (source_ && source_ != value) {
      return std::nullopt;
    }
    source_ = value;
    return bytes;
  }

  std::optional<Floats> evaluate_conversion(Node node) {
    const auto storage = storage_of(node);
    const auto bytes = storage ? evaluate_bytes(node.input(0)) : std::nullopt;
    if (!bytes) {
      return std::nullopt;
    }
    Floats values;
    dequantize(bytes->data(), kEntries, *storage->as<Quantization>(), values.data());
    return values;
  }

  std::optional<Floats> evaluate_arithmetic(Node node) {
    // Before this version a field says how the second operand lines up.
    constexpr int kBroadcastsAsNumPy = 7;

    const auto a = node.version() >= kBroadcastsAsNumPy ? evaluate(node.input(0)) : std::nullopt;
    const auto b = a ? evaluate(node.input(1)) : std::nullopt;
    if (!b) {
      return std::nullopt;
    }
    if (node.is("Add")) {
      return combined(*a, *b, std::plus());
    }
    if (node.is("Sub")) {
      return combined(*a, *b, std::minus());
    }
    return node.is("Mul") ? combined(*a, *b, std::multiplies()) : combined(*a, *b, std::divides());
  }

  std::optional<Floats> evaluate_function(Node node) {
    const fusion::Activation activation = fusion::activation_of(node);
    auto values = activation || node.is("Erf") ? evaluate(node.input(0)) : std::nullopt;
    if (values && activation) {
      activate(activation.as<Activation>(), values->data(), 1, kEntries, kEntries);
    } else if (values) {
      std::ranges::transform(*values, values->begin(), [](float x) { return std::erf(x); });
    }
    return values;
  }

  Value source_;
  int visits_ = 0;
};

void tabulate(Node conversion, Patch& patch) {
  const auto storage = storage_of(conversion);
  Tabulator tabulator;
  const auto values = storage ? tabulator.evaluate(conversion.input(0)) : std::nullopt;
  const Value source = tabulator.source();
  const Value result = conversion.output();
  if (!values || !source || !same_shape(source.shape(), result.shape())) {
    return;
  }

  Bytes table;
  quantize(values->data(), kEntries, *storage->as<Quantization>(), table.data());
  if (table == every_byte() && source.dtype() == result.dtype()) {
    patch.replace(result, source);
    return;
  }

  const Value constant = patch.add_constant(result.dtype(), {kEntries}, [&](void* data) {
    std::ranges::copy(table, static_cast<uint8_t*>(data));
  });
  patch.replace(result, patch.add_node(kCpu.op(kLookUp), {source, constant}).output());
}

// Each part is rounded to the result's scale by itself, which is then a table.
void concatenate_bytes(Node concat, Patch& patch) {
  const Node conversion = only_read_by(concat.output(), "QuantizeLinear");
  const Value zero_point = conversion ? conversion.input(QuantizeParam::kZeroPoint) : Value();
  if (!storage_of(conversion) || !zero_point) {
    return;
  }

  std::vector<Value> parts;
  for (int index = 0; index < concat.input_count(); ++index) {
    if (!storage_of(made_by(concat.input(index), "DequantizeLinear"))) {
      return;
    }
    const std::vector inputs = {concat.input(index), conversion.input(QuantizeParam::kScale),
                                zero_point};
    parts.push_back(patch.add_node({"", "QuantizeLinear", 13}, inputs).output());
  }
  patch.replace(conversion.output(),
                patch.add_node({"", "Concat", 13}, parts, concat.param<ConcatParam>()).output());
}

void split_bytes(Node split, Patch& patch) {
  const Node conversion = made_by(split.input(0), "DequantizeLinear");
  if (!storage_of(conversion) || conversion.input(0).is_constant() ||
      !only_read_by(split.input(0), "Split") || !fixed_by_shapes(split, 1)) {
    return;
  }

  const int64_t axis = split.param<SplitParam>().axis;
  std::vector<Dim> sizes;
  for (int index = 0; index < split.output_count(); ++index) {
    if (!split.output(index)) {
      return;
    }
    sizes.push_back(split.output(index).dim(static_cast<int>(axis)));
  }

  const Node parts =
      patch.add_node({"", "Split", 13}, {conversion.input(0), patch.add_shape(sizes)},
                     ConcatParam{axis}, split.output_count());
  for (int index = 0; index < split.output_count(); ++index) {
    const std::vector inputs = {parts.output(index), conversion.input(QuantizeParam::kScale),
                                conversion.input(QuantizeParam::kZeroPoint)};
    patch.replace(split.output(index),
                  patch.add_node({"", "DequantizeLinear", 13}, inputs).output());
  }
}

// The bytes move in place of their values. Where those are then rounded again, that is a table.
void move_bytes(Node move, Patch& patch) {
  const Node conversion = made_by(move.input(0), "DequantizeLinear");
  if (!storage_of(conversion) || conversion.input(0).is_constant() ||
      !move.input(0).sole_consumer() || !(move.is("Transpose") || is_reshape(move))) {
    return;
  }

  const Value bytes = conversion.input(0);
  const Value moved =
      move.is("Transpose")
          ? patch.add_node({"", "Transpose", 13}, {bytes}, move.param<TransposeParam>()).output()
          : add_reshape(patch, bytes, move.output().shape());
  const std::vector inputs = {moved, conversion.input(QuantizeParam::kScale),
                              conversion.input(QuantizeParam::kZeroPoint)};
  patch.replace(move.output(), patch.add_node({"", "DequantizeLinear", 13}, inputs).output());
}

bool add_moves_of_bytes() {
  for (const char* op_type : {"Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}) {
    add_rewrite("move_bytes", "", op_type, move_bytes).phase(kPhaseTables - 1).device("cpu");
  }
  return true;
}

MINI_INFER_ON_LOAD add_moves_of_bytes();
REGISTER_PLUGIN(LookUp, kCpu.domain, kLookUp).inputs(2);
REGISTER_REWRITE(concatenate_bytes, "", "Concat").phase(kPhaseTables - 1).device("cpu");
REGISTER_REWRITE(split_bytes, "", "Split").phase(kPhaseTables - 1).device("cpu");
REGISTER_REWRITE(tabulate, "", "QuantizeLinear").phase(kPhaseTables).device("cpu");

}  // namespace
}  // namespace mini_infer::cpu
