#include "kernels/cuda/products/convolution.h"

#include <algorithm>
#include <utility>

#include "kernels/cuda/products/cudnn_convolution.h"
#include "kernels/cuda/products/own_kernels.h"

namespace mini_infer::cuda {
namespace {

using Fusion = CudnnEngines::Fusion;

constexpr size_t kMostFusedEngines = 8;
constexpr size_t kMostSeparateEngines = 4;

class OwnPlan : public ConvolutionPlan {
 public:
  explicit OwnPlan(OwnKernel kernel) : kernel_(std::move(kernel)) {}

  void run(const ConvolutionBuffers& buffers, cudaStream_t stream) const override {
    kernel_.run(buffers, stream);
  }

 private:
  OwnKernel kernel_;
};

std::unique_ptr<ConvolutionPlan> plan_by_name(const Convolution& convolution,
                                              const std::string& tactic, cudnnHandle_t cudnn) {
  for (const OwnKernel& kernel : own_kernels(convolution)) {
    if (kernel.name == tactic) {
      return std::make_unique<OwnPlan>(kernel);
    }
  }
  for (const Fusion fusion : {Fusion::kFused, Fusion::kSeparate}) {
    if (tactic.starts_with(CudnnEngines::prefix(fusion))) {
      const CudnnEngines engines(convolution, fusion, cudnn);
      const std::vector<std::string>& names = engines.names();
      const auto name = std::find(names.begin(), names.end(), tactic);
      return name == names.end() ? nullptr : engines.plan(name - names.begin());
    }
  }
  return nullptr;
}

std::unique_ptr<ConvolutionPlan> plan_by_heuristics(const Convolution& convolution,
                                                    cudnnHandle_t cudnn) {
  if (const std::optional<OwnKernel> kernel = likeliest_own_kernel(convolution)) {
    return std::make_unique<OwnPlan>(*kernel);
  }
  const OwnKernels own = own_kernels(convolution);
  for (const Fusion fusion : {Fusion::kFused, Fusion::kSeparate}) {
    const CudnnEngines engines(convolution, fusion, cudnn);
    for (size_t index = 0; index < engines.names().size(); ++index) {
      if (auto plan = engines.plan(index)) {
        return plan;
      }
    }
    // Any kernel that fuses is better than cuDNN with a second pass.
    if (!own.empty()) {
      return std::make_unique<OwnPlan>(own.front());
    }
  }
  return std::make_unique<OwnPlan>(direct_kernel(convolution));
}

}  // namespace

Convolution flattened(Convolution convolution) {
  WindowAxis& height = convolution.height;
  WindowAxis& width = convolution.width;
  const int64_t pixels = int64_t{height.input} * width.input;

  if (convolution.depth.is_pointwise()) {
    convolution.batch *= std::exchange(convolution.depth, {}).input;
  } else if (height.is_pointwise() && width.is_pointwise() && pixels <= INT32_MAX) {
    width = {.input = static_cast<int>(pixels), .output = static_cast<int>(pixels)};
    height = std::exchange(convolution.depth, {});
  }
  return convolution;
}

bool takes_planar_input(const Convolution& convolution) {
  Convolution planar = convolution;
  planar.input_is_planar = true;
  return !stem_kernels(planar).empty();
}

std::vector<std::string> convolution_tactics(const Convolution& convolution, cudnnHandle_t cudnn) {
  std::vector<std::string> tactics;
  for (const OwnKernel& kernel : own_kernels(convolution)) {
    tactics.push_back(kernel.name);
  }
  for (const Fusion fusion : {Fusion::kFused, Fusion::kSeparate}) {
    const CudnnEngines engines(convolution, fusion, cudnn);
    const std::vector<std::string>& names = engines.names();
    const size_t most = fusion == Fusion::kFused ? kMostFusedEngines : kMostSeparateEngines;
    tactics.insert(tactics.end(), names.begin(), names.begin() + std::min(most, names.size()));
  }
  return tactics;
}

std::unique_ptr<ConvolutionPlan> plan_convolution(const Convolution& convolution,
                                                  const std::string& tactic, cudnnHandle_t cudnn) {
  auto plan = tactic.empty() ? nullptr : plan_by_name(convolution, tactic, cudnn);
  return plan != nullptr ? std::move(plan) : plan_by_heuristics(convolution, cudnn);
}

}  // namespace mini_infer::cuda
