// A plugin with a state and a field, so that the SDK's templates are instantiated too.
#include "mini_infer/sdk.h"
#include "mini_infer/sdk/containers.h"
#include "mini_infer/sdk/example.h"
#include "mini_infer/sdk/triton.h"

static_assert(__cplusplus == 201703L, "This file must be compiled as C++17");

namespace {

using namespace mini_infer::sdk;

struct ScaleParam {
  float factor = 1;

  void fields(Fields& field) { field("factor", factor); }
};

struct Scale : CPUPlugin<Scale, ScaleParam> {
  using Types = TypeList<float, Half>;

  static void infer_output_shapes(ShapeContext& node) { node.set_output(0, node.input(0)); }

  int64_t configure(const Setup& setup) const { return setup.output().size(); }

  template <class T>
  void enqueue(const Call& call, int64_t size) const {
    call.parallel_for(size, [&](int64_t index, int /*worker*/) {
      call.output().data<T>()[index] = param().factor * call.input(0).data<T>()[index];
    });
  }
};

REGISTER_PLUGIN(Scale, "test", "Scale");

[[maybe_unused]] void launch_triton(const TritonKernel& kernel, const Call& call, Half* y) {
  kernel.launch(call, [](const TritonConfig& config) { return config["BLOCK"]; }, y, 1, 2.0F, true);
}

}  // namespace

MINI_INFER_PACK("1.0.0", "cpu", "");
