// One node with the data for its inputs, free of any graph.
#pragma once

#include "host/registry/pack.h"

namespace mini_infer::validator {

struct Probe {
  struct Input {
    Tensor tensor;  // False where the node leaves one out.
    bool is_constant = false;
  };

  ir::Node node;  // Without its inputs and outputs.
  std::vector<Input> inputs;
  std::vector<bool> outputs;  // Which are present.
  std::string device;  // Of the plugin to try. Empty if the operator's rule alone must take it.

  // A converter has no schema, so the probe says what it is to do.
  const Creator* converter = nullptr;
  DataType converts_to = DataType::kUndefined;

  // "float32[2, 5], constant int64[1]"
  std::string describe() const;

  // The same, with other floats in the inputs that are not constants.
  Probe with_other_data(uint32_t seed) const;

  // The same, with this size in place of another in every input. The elements repeat.
  Probe resized(int64_t from, int64_t to, bool only_batch) const;
};

// Floats are exact in every type that may store them, so formats differ only in their arithmetic.
// Integers are 1, 2 or 3: they divide, and they are indices into all but the shortest axes.
Tensor random_tensor(DataType dtype, const Shape& shape, uint32_t seed);

// A copy in which float32 elements are exact in both 16-bit floats.
Tensor coarsened(const Tensor& tensor);

}  // namespace mini_infer::validator
