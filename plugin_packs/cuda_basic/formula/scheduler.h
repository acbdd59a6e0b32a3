// Which kernels to generate for an expression. It learns how a choice would read memory by
// generating that kernel, which is cheap beside compiling it.
#pragma once

#include "plugin_packs/cuda_basic/formula/generator.h"

namespace mini_infer::cuda_packs::formula {

class Scheduler {
 public:
  // Empty if the expression has no good kernel.
  static std::optional<Scheduler> of(Expression expression);

  const Expression& expression() const { return expression_; }
  bool reduces() const { return rows_.has_value(); }

  // A row must be the innermost axis.
  bool can_write(bool channels_last) const;

  // For each input, whether it is better read from channels_last. Empty where it does not matter.
  std::vector<std::optional<bool>> best_layouts(bool writes_channels_last) const;

  // At a given shape, the first whose assumptions hold is to run. The last has none.
  std::vector<Source> sources(const std::vector<Storage>& storages) const;

 private:
  explicit Scheduler(Expression expression) : expression_(std::move(expression)) {}

  int rank() const { return static_cast<int>(expression_.shape().size()); }
  std::vector<Storage> alike(bool reads_channels_last, bool writes_channels_last) const;
  std::vector<Rows> possible_rows() const;
  bool has_kernel() const;
  int row_lanes() const;
  std::vector<Reading> readings(const std::vector<Storage>& storages, std::vector<int> order) const;
  std::optional<int> crossing(const std::vector<Storage>& storages,
                              const std::vector<int>& order) const;

  Expression expression_;
  std::optional<Rows> rows_;
};

}  // namespace mini_infer::cuda_packs::formula
