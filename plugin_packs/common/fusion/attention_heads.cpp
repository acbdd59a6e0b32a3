#include "plugin_packs/common/fusion/attention_heads.h"

#include "mini_infer/sdk/builder.h"
#include "plugin_packs/common/fusion/element_order.h"
#include "plugin_packs/common/onnx/patterns.h"

namespace mini_infer::fusion {
namespace {

using namespace onnx_ops;

struct Heads {
  Dim batch;
  Dim count;
  Dim length;
  Dim size;
  bool transposed;

  // A value of three axes has `stacked` heads for each entry of the batch, all in its first axis.
  static Heads of(Value value, int64_t stacked = 1, bool transposed = false) {
    return {value.dim(0) / stacked, value.rank() == 4 ? value.dim(1) : stacked,
            value.dim(transposed ? -1 : -2), value.dim(transposed ? -2 : -1), transposed};
  }

  Dim width() const { return count * size; }

  // Their elements, where they lie side by side in rows of [batch, length, row_width].
  ElementOrder order_in_rows(Dim row_width) const {
    ElementOrder::Loops loops = {
        {batch, length * row_width}, {count, size}, {length, row_width}, {size, 1}};
    if (transposed) {
      std::swap(loops[2], loops[3]);
    }
    return ElementOrder(loops);
  }
};

// As split_factor, but only where the scalar does not widen the operand.
WithScalar plain_factor(Value value) {
  const WithScalar split = split_factor(value);
  return split.operand && split.operand.rank() == value.rank() ? split : WithScalar{};
}

// The value, then what it is rearranged or scaled from, and so on.
std::vector<Value> ancestors(Value value, bool through_factors) {
  std::vector<Value> chain = {value};
  while (true) {
    const Value last = chain.back();
    if (const Value unscaled = through_factors ? plain_factor(last).operand : Value()) {
      chain.push_back(unscaled);
    } else if (ElementOrder::follows(last)) {
      chain.push_back(last.producer().input(0));
    } else {
      return chain;
    }
  }
}

// Where the heads lie in the rows of the chain's last value, if they do.
std::optional<HeadsInRows> place_in_rows(const std::vector<Value>& chain, const Heads& heads) {
  const Value source = chain.back();
  std::optional<ElementOrder> order = ElementOrder::linear(source.shape());
  float scale = 1;
  for (auto step = chain.rbegin() + 1; order && step != chain.rend(); ++step) {
    if (const WithScalar factor = plain_factor(*step); factor.operand) {
      scale *= factor.number;
    } else {
      order = order->after(*step);
    }
  }

  const Dim total = product(source.shape());
  const Dim row_count = heads.batch * heads.length;
  const Dim row_width = total / row_count;
  if (!order || !row_width.number() || !(row_width * row_count).is(total) ||
      !order->has_loops_of(heads.order_in_rows(row_width)) || !order->offset().number() ||
      !(order->offset() + heads.width() <= row_width).always()) {
    return std::nullopt;
  }
  return HeadsInRows{source, *order->offset().number(), scale};
}

std::optional<HeadsInRows> furthest_source(Value value, const Heads& heads, bool through_factors) {
  for (auto chain = ancestors(value, through_factors); !chain.empty(); chain.pop_back()) {
    if (const auto source = place_in_rows(chain, heads)) {
      return source;
    }
  }
  return std::nullopt;
}

// For heads that were computed apart, as after a rotary embedding.
HeadsInRows gather_into_rows(Patch& patch, Value value, const Heads& heads, bool through_factors) {
  const WithScalar factor = through_factors ? plain_factor(value) : WithScalar{};
  Value rows = factor.operand ? factor.operand : value;
  if (rows.rank() == 3 && !heads.count.is(1)) {
    rows = add_reshape(patch, rows, {heads.batch, heads.count, rows.dim(1), rows.dim(2)});
  }
  if (rows.rank() == 4) {
    rows =
        add_transpose(patch, rows, heads.transposed ? Integers{0, 3, 1, 2} : Integers{0, 2, 1, 3});
  } else if (heads.transposed) {
    rows = add_transpose(patch, rows, {0, 2, 1});
  }
  return {add_reshape(patch, rows, {heads.batch, heads.length, heads.width()}), 0,
          factor.operand ? factor.number : 1};
}

HeadsInRows find_operand(Patch& patch, Value value, const Heads& heads, bool through_factors) {
  auto operand = furthest_source(value, heads, through_factors);
  if (!operand) {
    return gather_into_rows(patch, value, heads, through_factors);
  }
  const Dim row_width = product(operand->rows.shape()) / (heads.batch * heads.length);
  operand->rows = add_reshape(patch, operand->rows, {heads.batch, heads.length, row_width});
  return *operand;
}

// The value, then what its only reader rearranges it into, and so on.
std::vector<Value> descendants(Value value) {
  std::vector<Value> chain = {value};
  while (chain.back().sole_consumer().is("Transpose") || is_reshape(chain.back().sole_consumer())) {
    chain.push_back(chain.back().sole_consumer().output());
  }
  return chain;
}

// The furthest descendant that has merged the heads into rows again, if there is one.
Value furthest_merged(Value result, const Heads& heads) {
  const ElementOrder merged = ElementOrder::linear({heads.batch, heads.length, heads.width()});
  std::optional<ElementOrder> order = heads.order_in_rows(heads.width());
  Value furthest;
  for (const Value value : descendants(result)) {
    if (order && value != result) {
      order = order->after(value);
    }
    if (order && order->has_loops_of(merged)) {
      furthest = value;
    }
  }
  return furthest;
}

void replace_heads(Patch& patch, Value result, const Heads& heads, Value rows) {
  rows = Builder(patch).cast(rows, result.dtype());
  if (const Value merged = furthest_merged(result, heads)) {
    patch.replace(merged, add_reshape(patch, rows, merged.shape()));
  } else {
    const Value split =
        add_reshape(patch, rows, {heads.batch, heads.length, heads.count, heads.size});
    patch.replace(result, add_transpose(patch, split, {0, 2, 1, 3}));
  }
}

// For PyTorch's bmm, a model stacks its heads in the batch's axis. They count as heads where that
// spares the copies of the values and of the result. Otherwise each is an entry of the batch.
int64_t stacked_heads(const HeadwiseAttention& attention, const std::vector<Value>& masks) {
  const Value result = attention.result;
  const Value last = descendants(result).back();
  if (result.rank() != 3 || last.rank() == 0) {
    return 1;
  }

  const int64_t count = (last.dim(-1) / result.dim(-1)).number().value_or(0);
  const auto can_be_split = [&](Value mask) {
    return !mask || mask.dim(0).is(1) || mask.dim(0).is(result.dim(0));
  };
  const bool spares_copies =
      count > 1 && (result.dim(0) / count * count).is(result.dim(0)) &&
      std::ranges::all_of(masks, can_be_split) &&
      furthest_merged(result, Heads::of(result, count)) &&
      furthest_source(attention.value, Heads::of(attention.value, count), false);
  return spares_copies ? count : 1;
}

bool have_the_same_heads(const HeadwiseAttention& attention) {
  const int rank = attention.result.rank();
  if ((rank != 3 && rank != 4) || attention.query.rank() != rank || attention.key.rank() != rank ||
      attention.value.rank() != rank) {
    return false;
  }

  const Heads queries = Heads::of(attention.query);
  const Heads keys = Heads::of(attention.key, 1, attention.key_transposed);
  for (const Heads& heads : {queries, keys, Heads::of(attention.value)}) {
    if (!heads.batch.is(queries.batch) || !heads.count.is(queries.count) ||
        !heads.size.is(queries.size) || (heads.batch * heads.length * heads.width()).is(0)) {
      return false;
    }
  }
  return queries.count.number() && queries.size.number();
}

bool is_all_zero(Value value) {
  if (!value.is_constant()) {
    return false;
  }
  const Tensor tensor = value.constant();
  const auto* bytes = static_cast<const char*>(tensor.raw());
  return std::all_of(bytes, bytes + tensor.bytes(), [](char byte) { return byte == 0; });
}

Value narrowed_mask(Patch& patch, Node where, DataType dtype) {
  const auto narrowed = [&](Value entry) {
    return add_filled(patch, dtype, *numbers(entry.shape()), *scalar(entry));
  };
  return patch
      .add_node({"", "Where", 16},
                {where.input(0), narrowed(where.input(1)), narrowed(where.input(2))})
      .output();
}

Value with_four_axes(Patch& patch, Value mask, bool has_heads_axis) {
  Shape shape = mask.shape();
  if (!has_heads_axis && shape.size() == 3) {
    shape.insert(shape.begin() + 1, 1);
  }
  shape.insert(shape.begin(), 4 - shape.size(), 1);
  return add_reshape(patch, mask, shape);
}

}  // namespace

HeadsInRows find_in_rows(Patch& patch, Value heads, bool through_factors) {
  return find_operand(patch, heads, Heads::of(heads), through_factors);
}

void replace_heads_by_rows(Patch& patch, Value result, Value rows) {
  replace_heads(patch, result, Heads::of(result), rows);
}

bool mask_fits_type(Value mask, DataType dtype) {
  if (!mask || mask.dtype() == dtype) {
    return true;
  }
  const auto opens_or_closes = [](Value entry) {
    return is_scalar(entry, 0) || is_scalar(entry, -INFINITY);
  };
  const Node where = made_by(mask, "Where");
  return where && opens_or_closes(where.input(1)) && opens_or_closes(where.input(2));
}

Value compact_mask(Patch& patch, Value mask, DataType dtype, bool has_heads_axis) {
  if (mask && mask.dtype() != dtype) {
    mask = narrowed_mask(patch, mask.producer(), dtype);
  }
  if (is_expand(mask.producer())) {
    mask = mask.producer().input(0);
  }
  if (!mask || is_all_zero(mask)) {
    return {};
  }

  return with_four_axes(patch, mask, has_heads_axis);
}

void replace_headwise_attention(const Target& target, const HeadwiseAttention& attention,
                                Patch& patch) {
  const int rank = attention.result.rank();
  if (!have_the_same_heads(attention)) {
    return;
  }

  std::vector<Value> masks = {
      compact_mask(patch, attention.mask, attention.query.dtype(), rank == 4)};
  if (attention.hiding) {
    masks.push_back(with_four_axes(patch, attention.hiding->hidden(patch), rank == 4));
  }

  const int64_t stacked = stacked_heads(attention, masks);
  const Heads queries = Heads::of(attention.query, stacked);
  const Heads keys = Heads::of(attention.key, stacked, attention.key_transposed);
  const Heads values = Heads::of(attention.value, stacked);
  const HeadsInRows query = find_operand(patch, attention.query, queries, true);
  const HeadsInRows key = find_operand(patch, attention.key, keys, true);
  const HeadsInRows value = find_operand(patch, attention.value, values, false);
  const FusedAttentionParam param{*queries.count.number(),
                                  *queries.size.number(),
                                  {query.offset, key.offset, value.offset},
                                  attention.scale * query.scale * key.scale,
                                  attention.zero_nan_rows,
                                  attention.zero_masked_rows,
                                  attention.hiding ? attention.hiding->number : 0,
                                  attention.zero_hidden_weights};

  std::vector<Value> inputs = {query.rows, key.rows, value.rows};
  for (const Value mask : masks) {
    const bool is_stacked = stacked > 1 && mask && !mask.dim(0).is(1);
    inputs.push_back(
        is_stacked ? add_reshape(patch, mask, {queries.batch, stacked, mask.dim(2), mask.dim(3)})
                   : mask);
  }
  const Node fused = patch.add_node(target.op(kFusedAttention), inputs, param);
  replace_heads(patch, attention.result, Heads::of(attention.result, stacked), fused.output());
}

}  // namespace mini_infer::fusion
