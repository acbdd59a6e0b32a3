#pragma once

// Kernels that work along one axis, for any type but the 16-bit floats.

#include <optional>

#include "kernels/cpu/basic/elementwise.h"
#include "kernels/cpu/basic/normalize.h"

namespace mini_infer::cpu {

struct Reduction {
  ScalarType type = ScalarType::kFloat32;
  ElementOp combine = ElementOp::kAdd;  // or kMultiply, kMax or kMin
  std::optional<ElementOp> prepare;     // applied to each element first
};

// Writes the value that leaves another unchanged when the two are combined.
void fill_with_identity(const Reduction& reduction, void* output, int64_t count);

// The output is [outer][inner]. An empty axis gives the identity.
void reduce(const Reduction& reduction, const AxisView& view, const void* input, void* output,
            const Parallel& parallel);

// The same for log(sum(exp(x))), in float32 or float64. It does not overflow on the way.
void log_sum_exp(ScalarType type, const AxisView& view, const void* input, void* output,
                 const Parallel& parallel);

// Running sums or products. The output has the input's shape.
struct Scan {
  ScalarType type = ScalarType::kFloat32;
  bool multiplies = false;
  bool exclusive = false;
  bool reverse = false;
};

void scan(const Scan& kind, const AxisView& view, const void* input, void* output,
          const Parallel& parallel);

// In the two below NaN is larger than any number, and for arg_extremum smaller too.
struct Extremum {
  ScalarType type = ScalarType::kFloat32;
  bool largest = true;
  bool last_of_equals = false;
};

// Integers that order as the elements do.
void list_ranks(ScalarType type, const void* input, int64_t count, uint64_t* ranks);

// The axis is not empty, and the output is [outer][inner].
void arg_extremum(const Extremum& kind, const AxisView& view, const void* input, int64_t* output,
                  const Parallel& parallel);

// The outputs are [outer][k][inner], sorted, with the earlier of two equals first. The indices are
// optional.
int64_t top_k_workspace_bytes(const AxisView& view, int32_t threads);
void top_k(const Extremum& kind, const AxisView& view, int64_t k, const void* input, void* values,
           int64_t* indices, void* workspace, const Parallel& parallel);

}  // namespace mini_infer::cpu
