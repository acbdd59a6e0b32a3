// From an expression to the source of a kernel. Each thread starts from its place in the output,
// and follows the terms back to the places that it must read.
#pragma once

#include "plugin_packs/cuda_basic/formula/index_writer.h"

namespace mini_infer::cuda_packs::formula {

using expression::Expression;

struct Storage {
  DataType type = DataType::kFloat32;
  bool channels_last = false;

  // The axes, from the outermost in memory.
  std::vector<int> order(int rank) const;
};

// Each row that the expression reduces is held by a team of threads, a vector each.
struct Rows {
  int length = 0;
  std::optional<int> axis;  // The output's axis along the row, unless it has only the totals.
};

// How threads share the output.
struct Tiling {
  int lanes = 1;
  Assume assume = Assume::kNothing;
  std::vector<int> order;  // Its axes. Lanes and neighbouring threads run along the last.
  std::optional<Rows> rows;

  // A place in `order`. Neighbouring threads run along this axis too, as an input needs them to.
  std::optional<int> crossing;
};

// How an input is read.
struct Reading {
  Spread spread = Spread::kSame;  // at the worst
  bool is_in_place = true;        // A thread reads only where it writes.
};

// The kernel takes the inputs, the outputs, an IndexFault and then the sizes.
struct Source {
  std::string text;
  std::vector<SizeArgument> sizes;
  Sizes assumed_multiples;
  int lanes = 1;
  bool may_fault = false;

  // It needs the product of these in threads.
  std::vector<SizeArgument> threads;
  int block_threads = 0;

  std::vector<Reading> readings;
  int scattered_accesses = 0;
  int visited_terms = 0;
};

// There is a storage for each input, and then for each output. Throws NoKernel.
Source generate(const Expression& expression, const std::vector<Storage>& storages,
                const Tiling& tiling);

}  // namespace mini_infer::cuda_packs::formula
