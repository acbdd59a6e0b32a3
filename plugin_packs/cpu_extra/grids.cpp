// GridSample and AffineGrid.
#include "kernels/cpu/extra/grids.h"
#include "plugin_packs/common/cpu/plugin.h"
#include "plugin_packs/common/onnx/grids.h"
#include "plugin_packs/cpu_extra/images.h"

namespace mini_infer::cpu_packs {
namespace {

class GridSample : public RealPlugin<GridSample, GridSampleParam> {
 public:
  bool accept(Node node) {
    sampling_ = param().sampling();
    return node.input(0).dtype() == node.input(1).dtype();
  }

  template <class T>
  void enqueue(const Call& call) const {
    cpu::grid_sample(sampling_, input_images<T>(call.input(0)), call.input(1).data<T>(),
                     output_images<T>(call.output()), parallel_of(call));
  }

 private:
  GridSampling sampling_;
};

struct AffineGrid : RealPlugin<AffineGrid, AffineGridParam> {
  template <class T>
  void enqueue(const Call& call) const {
    const OutputTensor y = call.output();
    const cpu::Sizes image(y.dims().data() + 1, y.dims().size() - 2);
    cpu::affine_grid(y.dim(0), image, param().align_corners, call.input(0).data<T>(), y.data<T>(),
                     parallel_of(call));
  }
};

REGISTER_PLUGIN(GridSample, "", "GridSample");
REGISTER_PLUGIN(AffineGrid, "", "AffineGrid");

}  // namespace
}  // namespace mini_infer::cpu_packs
