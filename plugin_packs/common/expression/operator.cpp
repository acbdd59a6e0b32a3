#include "plugin_packs/common/expression/operator.h"

#include <algorithm>

#include "plugin_packs/common/fusion/add_layer_norm.h"

namespace mini_infer::expression {
namespace {

const Spellings& all_spellings() {
  static const Spellings all = [] {
    Spellings joined = elementwise_spellings();
    std::ranges::copy(reduction_spellings(), std::back_inserter(joined));
    std::ranges::copy(index_map_spellings(), std::back_inserter(joined));
    return joined;
  }();
  return all;
}

std::vector<const char*> op_types_of(const Spellings& spellings) {
  std::vector<const char*> op_types;
  for (const Spelling& spelling : spellings) {
    op_types.insert(op_types.end(), spelling.op_types.begin(), spelling.op_types.end());
  }
  return op_types;
}

// These two depend on more than the operator, as they do in its schema.
bool grows(sdk::Node node) {
  const DataType from = node.input(0).dtype();
  const bool counts = node.op_type().starts_with("Cast") && size_of(from) > 1 &&
                      node.output().dtype() == DataType::kFloat32 && from != DataType::kFloat32 &&
                      !is_16_bit_float(from);
  return counts || (node.is("Mul") && node.input(0) == node.input(1));
}

}  // namespace

int add_operator(TermList& terms, const fusion::Target& target, sdk::Value output) {
  const Operator op(terms, output);
  if (op.node.is(fusion::kAddLayerNorm, target.domain)) {
    return add_sum_and_layer_norm(op);
  }

  const std::string_view op_type = op.node.op_type();
  const auto spelling = std::ranges::find_if(all_spellings(), [&](const Spelling& each) {
    return std::ranges::find(each.op_types, op_type) != each.op_types.end();
  });
  expect(op.node.domain().empty() && spelling != all_spellings().end());

  const int term = spelling->add(op);
  if (const Term::Range range = grows(op.node) ? Term::kGrows : spelling->range;
      range != Term::kLikeOperands) {
    terms[term].range = range;
  }
  return term;
}

std::vector<const char*> elementwise_operators() {
  return op_types_of(elementwise_spellings());
}

std::vector<const char*> all_operators() {
  return op_types_of(all_spellings());
}

}  // namespace mini_infer::expression
