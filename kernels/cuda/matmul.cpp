#include "kernels/cuda/matmul.h"

#include <optional>

#include "kernels/cuda/cublas_matmul.h"
#include "kernels/cuda/direct_convolution.h"
#include "kernels/cuda/elementwise.h"
#include "kernels/cuda/implicit_gemm.h"

namespace mini_infer::cuda {
namespace {

constexpr const char* kDirect = "direct";

// A linear layer is a convolution of one-pixel images, so those kernels serve it too.
std::optional<Convolution> as_convolution(const Matmul& matmul) {
  if (matmul.batch != 1 || matmul.transpose_a || !matmul.transpose_b || matmul.alpha != 1 ||
      matmul.beta != 1) {
    return std::nullopt;
  }
  return Convolution{.type = matmul.type,
                     .batch = matmul.rows,
                     .input_channels = matmul.depth,
                     .output_channels = matmul.columns,
                     .has_bias = matmul.has_bias,
                     .has_residual = matmul.has_residual,
                     .activation = matmul.activation,
                     .weights_are_constant = matmul.b_is_constant};
}

// Without a tiling, runs the direct kernel.
class OwnKernelPlan : public MatmulPlan {
 public:
  OwnKernelPlan(const Convolution& convolution, std::optional<Tiling> tiling)
      : convolution_(convolution), tiling_(tiling) {}

  void run(const MatmulBuffers& buffers, cudaStream_t stream) const override {
    const ConvolutionBuffers same{buffers.a, buffers.b, buffers.bias, buffers.residual, buffers.y};
    if (tiling_) {
      implicit_gemm(convolution_, *tiling_, same, stream);
    } else {
      direct_convolution(convolution_, same, stream);
    }
  }

 private:
  Convolution convolution_;
  std::optional<Tiling> tiling_;
};

// cuBLASLt refuses matrices without elements. A product of no depth is all zeros.
class EmptyProductPlan : public MatmulPlan {
 public:
  explicit EmptyProductPlan(const Matmul& matmul) : matmul_(matmul) {
    if (matmul.has_residual && matmul.beta != 1 && count() > 0) {
      throw Error("a matrix product of depth 0 cannot scale its addend");
    }
  }

  void run(const MatmulBuffers& buffers, cudaStream_t stream) const override {
    if (count() > 0) {
      check(cudaMemsetAsync(buffers.y, 0, count() * size_of(matmul_.type), stream),
            "cudaMemsetAsync");
      bias_activation(matmul_.activation, matmul_.type, count(), matmul_.columns, buffers.y,
                      buffers.bias, buffers.residual, buffers.y, stream);
    }
  }

 private:
  int64_t count() const { return matmul_.batch * matmul_.rows * matmul_.columns; }

  Matmul matmul_;
};

int64_t multiplications(const Matmul& matmul) {
  return matmul.batch * matmul.rows * matmul.columns * matmul.depth;
}

}  // namespace

std::vector<std::string> matmul_tactics(const Matmul& matmul, cublasLtHandle_t cublas) {
  if (multiplications(matmul) == 0) {
    return {};
  }
  std::vector<std::string> tactics = cublas_algorithms(matmul, cublas);
  if (const std::optional<Convolution> convolution = as_convolution(matmul)) {
    for (const Tiling& tiling : implicit_gemm_tilings(*convolution)) {
      tactics.push_back(tiling.name());
    }
    if (suits_direct_convolution(*convolution)) {
      tactics.emplace_back(kDirect);
    }
  }
  return tactics;
}

std::unique_ptr<MatmulPlan> plan_matmul(const Matmul& matmul, const std::string& tactic,
                                        cublasLtHandle_t cublas) {
  if (multiplications(matmul) == 0) {
    return std::make_unique<EmptyProductPlan>(matmul);
  }
  if (const std::optional<Convolution> convolution = as_convolution(matmul)) {
    if (tactic == kDirect && suits_direct_convolution(*convolution)) {
      return std::make_unique<OwnKernelPlan>(*convolution, std::nullopt);
    }
    for (const Tiling& tiling : implicit_gemm_tilings(*convolution)) {
      if (tactic.empty() ? is_latency_bound(*convolution) : tiling.name() == tactic) {
        return std::make_unique<OwnKernelPlan>(*convolution, tiling);
      }
    }
  }
  return plan_cublas_matmul(matmul, tactic, cublas);
}

}  // namespace mini_infer::cuda
