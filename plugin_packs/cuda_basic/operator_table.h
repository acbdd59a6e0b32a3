// One class serves all the operators of a table, which keeps the pack small.
#pragma once

#include <algorithm>

#include "mini_infer/sdk.h"

namespace mini_infer::cuda_packs {

template <class Op>
struct Named {
  const char* name;
  Op op;
};

template <class Op, size_t kCount>
std::optional<Op> find_op(sdk::Node node, const Named<Op> (&table)[kCount]) {
  const auto* row = std::find_if(std::begin(table), std::end(table),
                                 [&](const Named<Op>& each) { return node.is(each.name); });
  return row != std::end(table) ? std::optional(row->op) : std::nullopt;
}

template <class Op, size_t kCount>
Op op_of(sdk::Node node, const Named<Op> (&table)[kCount]) {
  return find_op(node, table).value();
}

template <class Plugin, class Op, size_t kCount>
bool register_table(const Named<Op> (&table)[kCount]) {
  for (const Named<Op>& row : table) {
    sdk::add_plugin<Plugin>("", row.name);
  }
  return true;
}

}  // namespace mini_infer::cuda_packs
