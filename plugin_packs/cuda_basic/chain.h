// Formula(inputs...) -> Y: a chain of elementwise operators on floats, with broadcasting.
#pragma once

#include "kernels/cuda/formula.h"
#include "plugin_packs/common/cuda/tensors.h"

namespace mini_infer::cuda_packs {

inline constexpr const char* kFormula = "Formula";

// The steps as a node's fields.
struct FormulaParam {
  std::vector<int64_t> codes;  // Each step's kind, op, operand and reversed.
  std::vector<float> numbers;  // Each step's alpha and beta.

  static FormulaParam from(const std::vector<cuda::FormulaStep>& steps);

  // Refuses what is no formula over so many inputs.
  std::vector<cuda::FormulaStep> steps(int input_count) const;

  void fields(Fields& field) {
    field.required("codes", codes);
    field.required("numbers", numbers);
  }
};

struct Chain {
  std::vector<Value> inputs;
  std::vector<cuda::FormulaStep> steps;

  // What a Formula or a standard elementwise operator computes.
  static std::optional<Chain> of(Node node);

  // This chain, which makes `value`, and then a standard operator that reads it.
  std::optional<Chain> followed_by(Node reader, Value value) const;
};

// The standard operators that can be a chain.
std::vector<const char*> chain_operators();

}  // namespace mini_infer::cuda_packs
