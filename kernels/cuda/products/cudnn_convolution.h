#pragma once

#include "kernels/cuda/products/convolution.h"
#include "kernels/cuda/products/cudnn_descriptor.h"

namespace mini_infer::cuda {

// The engines that cuDNN's heuristics propose for a convolution, best first. Left out are those
// that lose precision, vary from run to run, or take seconds to compile.
class CudnnEngines {
 public:
  // Whether cuDNN also adds the bias and the residual, or a kernel of ours does afterwards.
  enum class Fusion { kFused, kSeparate };

  CudnnEngines(const Convolution& convolution, Fusion fusion, cudnnHandle_t cudnn);

  // What the names of such engines start with.
  static std::string prefix(Fusion fusion);

  const std::vector<std::string>& names() const { return names_; }

  // Null if the engine turns out not to support the convolution.
  std::unique_ptr<ConvolutionPlan> plan(size_t index) const;

 private:
  void collect(const CudnnDescriptor& graph, cudnnBackendHeurMode_t mode);

  Convolution convolution_;
  Fusion fusion_;
  cudnnHandle_t cudnn_;
  std::vector<CudnnDescriptor> configs_;
  std::vector<std::string> names_;
};

}  // namespace mini_infer::cuda
