#include "kernels/cuda/convolution.h"

#include <algorithm>

#include "kernels/cuda/cudnn_convolution.h"
#include "kernels/cuda/direct_convolution.h"
#include "kernels/cuda/implicit_gemm.h"

namespace mini_infer::cuda {
namespace {

using Fusion = CudnnEngines::Fusion;

constexpr const char* kDirect = "direct";
constexpr size_t kMostFusedEngines = 8;
constexpr size_t kMostSeparateEngines = 4;

class DirectPlan : public ConvolutionPlan {
 public:
  explicit DirectPlan(const Convolution& convolution) : convolution_(convolution) {}

  void run(const ConvolutionBuffers& buffers, cudaStream_t stream) const override {
    direct_convolution(convolution_, buffers, stream);
  }

 private:
  Convolution convolution_;
};

class ImplicitGemmPlan : public ConvolutionPlan {
 public:
  ImplicitGemmPlan(const Convolution& convolution, const Tiling& tiling)
      : convolution_(convolution), tiling_(tiling) {}

  void run(const ConvolutionBuffers& buffers, cudaStream_t stream) const override {
    implicit_gemm(convolution_, tiling_, buffers, stream);
  }

 private:
  Convolution convolution_;
  Tiling tiling_;
};

std::unique_ptr<ConvolutionPlan> plan_by_name(const Convolution& convolution,
                                              const std::string& tactic, cudnnHandle_t cudnn) {
  if (tactic == kDirect && suits_direct_convolution(convolution)) {
    return std::make_unique<DirectPlan>(convolution);
  }
  for (const Tiling& tiling : implicit_gemm_tilings(convolution)) {
    if (tiling.name() == tactic) {
      return std::make_unique<ImplicitGemmPlan>(convolution, tiling);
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
  const std::vector<Tiling> tilings = implicit_gemm_tilings(convolution);
  if (!tilings.empty() && is_latency_bound(convolution)) {
    return std::make_unique<ImplicitGemmPlan>(convolution, tilings.front());
  }
  if (suits_direct_convolution(convolution)) {
    return std::make_unique<DirectPlan>(convolution);
  }
  for (const Fusion fusion : {Fusion::kFused, Fusion::kSeparate}) {
    const CudnnEngines engines(convolution, fusion, cudnn);
    for (size_t index = 0; index < engines.names().size(); ++index) {
      if (auto plan = engines.plan(index)) {
        return plan;
      }
    }
    if (!tilings.empty()) {
      return std::make_unique<ImplicitGemmPlan>(convolution, tilings.front());
    }
  }
  return std::make_unique<DirectPlan>(convolution);
}

}  // namespace

std::vector<std::string> convolution_tactics(const Convolution& convolution, cudnnHandle_t cudnn) {
  std::vector<std::string> tactics;
  for (const Tiling& tiling : implicit_gemm_tilings(convolution)) {
    tactics.push_back(tiling.name());
  }
  for (const Fusion fusion : {Fusion::kFused, Fusion::kSeparate}) {
    const CudnnEngines engines(convolution, fusion, cudnn);
    const std::vector<std::string>& names = engines.names();
    const size_t most = fusion == Fusion::kFused ? kMostFusedEngines : kMostSeparateEngines;
    tactics.insert(tactics.end(), names.begin(), names.begin() + std::min(most, names.size()));
  }
  if (tactics.empty() || suits_direct_convolution(convolution)) {
    tactics.emplace_back(kDirect);
  }
  return tactics;
}

std::unique_ptr<ConvolutionPlan> plan_convolution(const Convolution& convolution,
                                                  const std::string& tactic, cudnnHandle_t cudnn) {
  auto plan = plan_by_name(convolution, tactic, cudnn);
  return plan != nullptr ? std::move(plan) : plan_by_heuristics(convolution, cudnn);
}

}  // namespace mini_infer::cuda
