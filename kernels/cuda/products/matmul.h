#pragma once

#include <cublasLt.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/cuda/activation.h"
#include "kernels/cuda/types.h"

namespace mini_infer::cuda {

inline bool operator==(const Activation& a, const Activation& b) {
  return a.kind == b.kind && a.alpha == b.alpha && a.beta == b.beta;
}

// y = activation(alpha * a * b + bias + beta * residual), summed in fp32. Matrices are dense and
// row-major: a is [rows, depth] and b is [depth, columns], unless transposed. The bias has a value
// for each column, and the residual has y's shape and may be its memory.
struct Matmul {
  Type type = Type::kFloat32;
  bool allow_tf32 = false;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
  bool transpose_a = false;
  bool transpose_b = false;
  int64_t batch = 1;
  int64_t a_batch_stride = 0;  // 0 uses one matrix for the whole batch
  int64_t b_batch_stride = 0;
  float alpha = 1;
  float beta = 1;
  bool has_bias = false;
  bool has_residual = false;
  Activation activation;

  // No kernel in the stream writes it, so it may be read before the previous kernel ends.
  bool b_is_constant = false;

  bool operator==(const Matmul&) const = default;
};

// All of one type, and aligned to 16 bytes.
struct MatmulBuffers {
  const void* a = nullptr;
  const void* b = nullptr;
  const void* bias = nullptr;
  const void* residual = nullptr;
  void* y = nullptr;
  void* workspace = nullptr;
};

// One way to run one product.
class MatmulPlan {
 public:
  virtual ~MatmulPlan() = default;
  virtual size_t workspace_bytes() const { return 0; }
  virtual void run(const MatmulBuffers& buffers, cudaStream_t stream) const = 0;
};

// The stable names of the ways that are worth timing.
std::vector<std::string> matmul_tactics(const Matmul& matmul, cublasLtHandle_t cublas);

// Without a tactic, or with one that does not suit these shapes, heuristics choose.
std::shared_ptr<const MatmulPlan> plan_matmul(const Matmul& matmul, std::string_view tactic,
                                              cublasLtHandle_t cublas);

}  // namespace mini_infer::cuda
