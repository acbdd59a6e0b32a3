// Where only some rows of a result are kept, as a decoder's last logits are, only those need be
// computed. So a Slice moves before a product, and the elementwise nodes that follow it.
#include "mini_infer/sdk/builder.h"
#include "plugin_packs/common/onnx/known_slice.h"
#include "plugin_packs/common/onnx/packed_linear.h"

namespace mini_infer::onnx_ops {
namespace {

struct KeptRows {
  int axis;
  Dim start;
  Dim count;
};

// If the Slice cuts one axis alone, and that is not the last.
std::optional<KeptRows> rows_kept_by(Node slice) {
  const auto taken = known_slice(slice);
  std::optional<KeptRows> rows;
  for (int axis = 0; taken && axis < std::ssize(*taken); ++axis) {
    const auto& [start, step, count] = (*taken)[axis];
    const bool is_cut = !count.is(slice.input(0).dim(axis));
    if (step != 1 || (is_cut && (rows || axis + 1 == std::ssize(*taken)))) {
      return std::nullopt;
    }
    if (is_cut) {
      rows = {axis, start, count};
    }
  }
  return rows;
}

// Between DequantizeLinear and its product, a Slice would keep that from running in integers.
bool is_product_of_rows(Node node) {
  if (node.is(kPackedLinear.type, kStockDomain)) {
    return !node.input(PackedLinearParam::kChoice);
  }
  return node.is("MatMul") && node.input(1).rank() == 2 &&
         !made_by(node.input(0), "DequantizeLinear");
}

// Of an elementwise node whose other operand is the same for every row, the one that is not.
std::optional<int> port_of_rows(Node node) {
  if (node.is("Cast") || node.is("Tanh")) {
    return 0;
  }
  const bool is_arithmetic = node.is("Add") || node.is("Mul") || node.is("Div");
  for (int port = 0; port < 2 && is_arithmetic && node.version() >= 7; ++port) {
    if (node.input(1 - port).rank() <= 1) {
      return port;
    }
  }
  return std::nullopt;
}

Value repeat_with(Builder& build, Node node, int port, Value rows) {
  std::vector<Value> inputs;
  inputs.reserve(node.input_count());
  for (int index = 0; index < node.input_count(); ++index) {
    inputs.push_back(index == port ? rows : node.input(index));
  }

  if (node.is(kPackedLinear.type, kStockDomain)) {
    return build.patch().add_node(kPackedLinear, inputs, node.param<PackedLinearParam>()).output();
  }
  return node.is("Cast") ? build.cast(rows, node.output().dtype())
                         : build.op(std::string(node.op_type()).c_str(), inputs);
}

void slice_early(Node slice, Patch& patch) {
  const auto rows = rows_kept_by(slice);
  std::vector<std::pair<Node, int>> chain;  // From the Slice upwards.

  for (Value value = slice.input(0); rows && value.producer() && value.sole_consumer();) {
    const Node node = value.producer();
    if (is_product_of_rows(node)) {
      Builder build(patch);
      Value result = build.slice(node.input(0), rows->axis, rows->start, rows->count);
      for (chain.emplace_back(node, 0); !chain.empty(); chain.pop_back()) {
        result = repeat_with(build, chain.back().first, chain.back().second, result);
      }
      return build.replace(slice.output(), result);
    }

    const auto port = port_of_rows(node);
    if (!port) {
      return;
    }
    chain.emplace_back(node, *port);
    value = node.input(*port);
  }
}

// After recognising, whose patterns it would tear apart.
REGISTER_REWRITE(slice_early, "", "Slice").phase(MI_PHASE_RECOGNISE + 20);

}  // namespace
}  // namespace mini_infer::onnx_ops
