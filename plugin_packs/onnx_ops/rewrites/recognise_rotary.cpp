// x * cos + rotate_half(x) * sin, as Transformers writes a rotary embedding.
#include "mini_infer/sdk/builder.h"
#include "plugin_packs/common/onnx/attention.h"
#include "plugin_packs/common/onnx/known_slice.h"

namespace mini_infer::onnx_ops {
namespace {

// What the value is a half of, along its last axis.
Value whole_of_half(Value half, bool is_second) {
  const Node slice = made_by(half, "Slice");
  const auto taken = slice ? known_slice(slice) : std::nullopt;
  if (!taken || taken->empty()) {
    return {};
  }

  Shape whole = half.shape();
  whole.back() = 2 * whole.back();
  const bool is_half = same_shape(slice.input(0).shape(), whole) &&
                       taken->back().start.is(is_second ? half.dim(-1) : 0) &&
                       std::ranges::all_of(*taken, [](const auto& axis) { return axis.step == 1; });
  return is_half ? slice.input(0) : Value();
}

Node halves_joined_by(Value value) {
  const Node concat = made_by(value, "Concat");
  const bool joins =
      concat && concat.input_count() == 2 &&
      normalize_axis(concat.param<ConcatParam>().axis, value.rank()) == value.rank() - 1;
  return joins ? concat : Node();
}

// The x of Concat(-second half of x, first half of x).
Value before_rotating_halves(Value rotated) {
  const Node concat = halves_joined_by(rotated);
  const Node negation = concat ? made_by(concat.input(0), "Neg") : Node();
  const Value x = negation ? whole_of_half(negation.input(0), true) : Value();
  return x && whole_of_half(concat.input(1), false) == x ? x : Value();
}

bool has_equal_halves(Value table) {
  while (true) {
    const Node node = table.producer();
    if (const Value unscaled = split_factor(table).operand) {
      table = unscaled;
    } else if (node.is("Cos") || node.is("Sin") || node.is("Cast")) {
      table = node.input(0);
    } else {
      const Node concat = halves_joined_by(table);
      return concat && concat.input(0) == concat.input(1);
    }
  }
}

// From [batch, 1, length, head size] to what that was before it got an axis for the heads.
Value table_for(Value x, Value broadcast) {
  const Node reshape = broadcast.producer();
  const Value table = is_reshape(reshape) ? reshape.input(0) : Value();
  const bool fits = table && table.rank() == 3 &&
                    (table.dim(0).is(1) || table.dim(0).is(x.dim(0))) &&
                    same_shape(table.shape(), {table.dim(0), x.dim(2), x.dim(3)}) &&
                    same_shape(broadcast.shape(), {table.dim(0), 1, x.dim(2), x.dim(3)});
  return fits && has_equal_halves(table) ? table : Value();
}

// Queries and keys must get the very same value, for attention to take their rotation in.
Value first_half(Builder& build, Value table) {
  for (const Node reader : table.consumers()) {
    if (whole_of_half(reader.output(), false) == table) {
      return reader.output();
    }
  }
  return build.slice(table, 2, 0, table.dim(2) / 2);
}

// It works on rows, since that is how the heads were made and how attention reads them.
void replace_by_rotary(Patch& patch, Value result, Value x, Value cosines, Value sines) {
  Builder build(patch);
  const Shape heads = {x.dim(0), x.dim(2), x.dim(1), x.dim(3)};
  const Node transpose = made_by(x, "Transpose");
  const bool was_split =
      transpose && transpose.param<TransposeParam>().permutation(4) == std::vector{0, 2, 1, 3};

  Value rows = was_split ? transpose.input(0) : build.transpose(x, {0, 2, 1, 3});
  if (is_reshape(rows.producer())) {
    rows = rows.producer().input(0);
  }
  rows = build.reshape(rows, {heads[0], heads[1], heads[2] * heads[3]});

  const Value turned =
      build.op("RotaryEmbedding", {rows, first_half(build, cosines), first_half(build, sines)},
               RotaryEmbeddingParam{.num_heads = x.dim(1).number()});
  build.replace(result, build.transpose(build.reshape(turned, heads), {0, 2, 1, 3}));
}

void recognise_rotary(Node sum, Patch& patch) {
  for (const auto& [straight, crossed] : both_orders(sum)) {
    for (const auto& [rotated, sine_factor] : both_orders(made_by(crossed, "Mul"))) {
      const Value x = before_rotating_halves(rotated);
      const Node product = made_by(straight, "Mul");
      if (!x || x.rank() != 4 || !is_float(x.dtype()) || !x.dim(1).number() || !x.dim(3).number() ||
          !product || (product.input(0) != x && product.input(1) != x)) {
        continue;
      }

      const Value cosines = table_for(x, other_operand(product, x));
      const Value sines = table_for(x, sine_factor);
      if (cosines && sines && same_shape(cosines.shape(), sines.shape())) {
        return replace_by_rotary(patch, sum.output(), x, cosines, sines);
      }
    }
  }
}

REGISTER_REWRITE(recognise_rotary, "", "Add").phase(MI_PHASE_RECOGNISE);

}  // namespace
}  // namespace mini_infer::onnx_ops
