#pragma once

#include "kernels/cuda/elementwise.h"

namespace mini_infer::cuda {

// One operation on the running value of a formula.
struct FormulaStep {
  enum Kind { kUnary, kActivation, kBinary };
  static constexpr int kNumber = -1;

  Kind kind = kUnary;
  int op = 0;             // a UnaryOp, an Activation::Kind or a BinaryOp
  int operand = kNumber;  // of a BinaryOp: an input, or else alpha
  bool reversed = false;  // the running value is the right operand
  float alpha = 0;
  float beta = 0;
};

// A chain of elementwise operations on floats, from the first input on, in one pass and in fp32.
struct Formula {
  static constexpr size_t kMostSteps = 12;
  static constexpr size_t kMostInputs = 4;

  std::vector<FormulaStep> steps;
  Overflow overflow = Overflow::kInfinity;
};

void evaluate(const Formula& formula, Type type, const Shape& shape,
              const std::vector<Operand>& inputs, void* y, cudaStream_t stream);

}  // namespace mini_infer::cuda
