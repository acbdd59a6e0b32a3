// CDist, ONNX Runtime's operator for the distances between the rows of two tables.
#include "kernels/cpu/ml/distances.h"

#include "plugin_packs/onnx_ml/rows.h"

namespace mini_infer::onnx_ml {
namespace {

struct DistanceParam {
  std::string metric = "sqeuclidean";

  void fields(Fields& field) { field("metric", metric); }
};

struct CDist : RealPlugin<CDist, DistanceParam> {
  static void infer_output_shapes(ShapeContext& node, const DistanceParam& param) {
    choice("metric", param.metric, {"sqeuclidean", "euclidean"});
    require_rank(node, 0, 2);
    require_rank(node, 1, 2);

    const Value a = node.input(0);
    const Value b = node.input(1);
    node.require(a.dim(1) == b.dim(1), "the inputs must have equally many features");
    node.set_output(0, common_type(node, TypeClass::kFloat), {a.dim(0), b.dim(0)});
  }

  template <class Real>
  void enqueue(const Call& call) const {
    const Rows<Real> a(call);
    const auto* b = call.input(1).data<Real>();
    const int64_t count = call.input(1).dim(0);
    const bool takes_root = param().metric == "euclidean";
    auto* y = call.output().data<Real>();

    for_each_row(call, a.count(), count * a.width(), [&](int64_t row) {
      Real* distances = y + row * count;
      cpu::squared_distances(a[row].data(), b, count, a.width(), distances);
      for (int64_t index = 0; takes_root && index < count; ++index) {
        distances[index] = std::sqrt(distances[index]);
      }
    });
  }
};

REGISTER_PLUGIN(CDist, "com.microsoft", "CDist").inputs(2);

}  // namespace
}  // namespace mini_infer::onnx_ml
