// The gathers. An index out of range fails the run when the back end next waits for the stream.
#include "kernels/cuda/gather.h"

#include "plugin_packs/cuda_common/tensors.h"
#include "plugin_packs/onnx_ops/indexing.h"

namespace mini_infer::cuda_packs {
namespace {

cuda::GatherArguments arguments(const Call& call) {
  const Tensor data = call.input(0);
  const Tensor indices = call.input(1);
  return {size_of(data.dtype()),
          data.dims().to_vector(),
          data.raw(),
          type_of(indices),
          indices.dims().to_vector(),
          indices.raw(),
          call.output().raw(),
          static_cast<cuda::IndexFault*>(call.handle("index_fault", 1))};
}

template <auto kKernel>
struct GatherAlongAxis : CUDAPlugin<GatherAlongAxis<kKernel>, onnx_ops::GatherParam> {
  using Types = AnyType;

  void enqueue(const Call& call) const {
    kKernel(arguments(call), normalize_axis(this->param().axis, call.input(0).rank()),
            this->get_cuda_stream(call));
  }
};

struct GatherND : CUDAPlugin<GatherND, onnx_ops::GatherNDParam> {
  using Types = AnyType;

  void enqueue(const Call& call) const {
    cuda::gather_nd(arguments(call), param().batch_dims, get_cuda_stream(call));
  }
};

REGISTER_PLUGIN(GatherAlongAxis<cuda::gather>, "", "Gather");
REGISTER_PLUGIN(GatherAlongAxis<cuda::gather_elements>, "", "GatherElements");
REGISTER_PLUGIN(GatherND, "", "GatherND");

}  // namespace
}  // namespace mini_infer::cuda_packs
