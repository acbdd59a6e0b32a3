#include "kernels/cuda/products/matmul.h"

#include <array>
#include <optional>

#include "kernels/cuda/elementwise.h"
#include "kernels/cuda/products/cublas_matmul.h"
#include "kernels/cuda/products/few_rows.h"
#include "kernels/cuda/products/own_kernels.h"

namespace mini_infer::cuda {
namespace {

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

class OwnPlan : public MatmulPlan {
 public:
  explicit OwnPlan(OwnKernel kernel) : kernel_(std::move(kernel)) {}

  void run(const MatmulBuffers& buffers, cudaStream_t stream) const override {
    kernel_.run({buffers.a, buffers.b, buffers.bias, buffers.residual, buffers.y}, stream);
  }

 private:
  OwnKernel kernel_;
};

// It is taken without timing. A layer that is timed alone finds its weights in the cache, and
// gains nothing from reading them while the layer before it runs.
std::optional<FewRowsLinear> as_few_rows(const Matmul& matmul) {
  const FewRowsLinear layer{.type = matmul.type,
                            .rows = matmul.rows,
                            .columns = matmul.columns,
                            .depth = matmul.depth,
                            .activation = matmul.activation};
  const bool suits = matmul.b_is_constant && as_convolution(matmul) && suits_few_rows(layer);
  return suits ? std::optional(layer) : std::nullopt;
}

class FewRowsPlan : public MatmulPlan {
 public:
  explicit FewRowsPlan(const FewRowsLinear& layer) : layer_(layer) {}

  void run(const MatmulBuffers& buffers, cudaStream_t stream) const override {
    FewRowsLinear layer = layer_;
    layer.x = buffers.a;
    layer.weights = buffers.b;
    layer.bias = buffers.bias;
    layer.residual = buffers.residual;
    layer.y = buffers.y;
    few_rows_linear(layer, stream);
  }

 private:
  FewRowsLinear layer_;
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
    const void* start = buffers.residual;
    if (start == nullptr && count() > 0) {
      check(cudaMemsetAsync(buffers.y, 0, count() * size_of(matmul_.type), stream),
            "cudaMemsetAsync");
      start = buffers.y;
    }
    bias_activation(matmul_.activation, matmul_.type, count(), matmul_.columns, start, buffers.bias,
                    nullptr, buffers.y, stream);
  }

 private:
  int64_t count() const { return matmul_.batch * matmul_.rows * matmul_.columns; }

  Matmul matmul_;
};

int64_t multiplications(const Matmul& matmul) {
  return matmul.batch * matmul.rows * matmul.columns * matmul.depth;
}

std::shared_ptr<const MatmulPlan> make_plan(const Matmul& matmul, std::string_view tactic,
                                            cublasLtHandle_t cublas) {
  if (multiplications(matmul) == 0) {
    return std::make_shared<EmptyProductPlan>(matmul);
  }
  if (const std::optional<FewRowsLinear> layer = as_few_rows(matmul)) {
    return std::make_shared<FewRowsPlan>(*layer);
  }

  const std::optional<Convolution> convolution = as_convolution(matmul);
  if (convolution && tactic.empty()) {
    if (std::optional<OwnKernel> likeliest = likeliest_own_kernel(*convolution)) {
      return std::make_shared<OwnPlan>(std::move(*likeliest));
    }
  } else if (convolution && !is_cublas_algorithm(tactic)) {
    for (OwnKernel& kernel : own_kernels(*convolution)) {
      if (kernel.name == tactic) {
        return std::make_shared<OwnPlan>(std::move(kernel));
      }
    }
    return make_plan(matmul, "", cublas);
  }
  return plan_cublas_matmul(matmul, tactic, cublas);
}

}  // namespace

std::vector<std::string> matmul_tactics(const Matmul& matmul, cublasLtHandle_t cublas) {
  if (multiplications(matmul) == 0 || as_few_rows(matmul)) {
    return {};
  }
  std::vector<std::string> tactics = cublas_algorithms(matmul, cublas);
  if (const std::optional<Convolution> convolution = as_convolution(matmul)) {
    for (const OwnKernel& kernel : own_kernels(*convolution)) {
      tactics.push_back(kernel.name);
    }
  }
  return tactics;
}

std::shared_ptr<const MatmulPlan> plan_matmul(const Matmul& matmul, std::string_view tactic,
                                              cublasLtHandle_t cublas) {
  // A model's layers are alike, so at each new shape all but the first find their plans here.
  struct Recent {
    Matmul matmul;
    std::string tactic;
    cublasLtHandle_t cublas = nullptr;
    std::weak_ptr<const MatmulPlan> plan;
  };
  thread_local std::array<Recent, 8> recent;
  thread_local size_t made = 0;

  for (const Recent& each : recent) {
    if (each.matmul == matmul && each.tactic == tactic && each.cublas == cublas) {
      if (std::shared_ptr<const MatmulPlan> plan = each.plan.lock()) {
        return plan;
      }
    }
  }

  std::shared_ptr<const MatmulPlan> plan = make_plan(matmul, tactic, cublas);
  recent[made++ % recent.size()] = {matmul, std::string(tactic), cublas, plan};
  return plan;
}

}  // namespace mini_infer::cuda
