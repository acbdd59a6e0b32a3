#include "kernels/cpu/gemm.h"
#include "kernels/cpu/packing.h"
#include "plugin_packs/common/cpu/chosen_rows.h"

namespace mini_infer::cpu {
namespace {

class ExpertLinear : public sdk::SimpleCPUPlugin<ExpertLinear> {
 public:
  static constexpr int kWeights = onnx_ops::ChosenWeights::kWeights;

  static void formats(sdk::Formats& formats) { formats.add().packed(kWeights); }

  void initialize(const sdk::Setup& setup) {
    matrices_ = setup.input(kWeights).dim(0);
    columns_ = setup.input(kWeights).dim(1);
    depth_ = setup.input(kWeights).dim(2);
    matrix_size_ = PanelLayout(depth_, columns_).size();

    const auto fill = [&](const float* weights, float* packed) {
      for (int64_t matrix = 0; matrix < matrices_; ++matrix) {
        pack_matrix({weights + matrix * columns_ * depth_, depth_, columns_, 1, depth_}, 1,
                    packed + matrix * matrix_size_, parallel_of(setup));
      }
    };
    weights_ = pack_floats(setup, kWeights, "experts", matrices_ * matrix_size_, fill);
  }

  static ChosenRows configure(const sdk::Setup& setup) {
    const ChosenRows rows(setup);
    setup.reserve_workspace(rows.workspace_bytes());
    return rows;
  }

  void enqueue(const sdk::Call& call, const ChosenRows& rows) const {
    rows.for_each_group(call, matrices_, [&](const ChosenRows::Group& group) {
      gemm({.a = group.input,
            .grid = RowGrid::matrix(group.rows, depth_, depth_),
            .packed_b = weights_ + group.matrix * matrix_size_,
            .columns = columns_,
            .output = group.output,
            .output_stride = columns_,
            .epilogue = {.bias = group.bias}},
           parallel_of(call));
    });
  }

 private:
  int64_t matrices_ = 0;
  int64_t columns_ = 0;
  int64_t depth_ = 0;
  int64_t matrix_size_ = 0;
  const float* weights_ = nullptr;
};

REGISTER_PLUGIN(ExpertLinear, onnx_ops::kStockDomain, onnx_ops::kExpertLinear.type);

}  // namespace
}  // namespace mini_infer::cpu
