#pragma once

#include "kernels/cuda/error.h"
#include "kernels/cuda/products/matmul.h"

namespace mini_infer::cuda {

inline void check(cublasStatus_t status, const char* action) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw Error(std::string(action) + " failed: " + cublasLtGetStatusString(status));
  }
}

// The algorithms that cuBLASLt's heuristics propose for a product, best first.
std::vector<std::string> cublas_algorithms(const Matmul& matmul, cublasLtHandle_t cublas);

bool is_cublas_algorithm(std::string_view name);

// Takes the best algorithm if the named one is not among them.
std::unique_ptr<MatmulPlan> plan_cublas_matmul(const Matmul& matmul, std::string_view algorithm,
                                               cublasLtHandle_t cublas);

}  // namespace mini_infer::cuda
