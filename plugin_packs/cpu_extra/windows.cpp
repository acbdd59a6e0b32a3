// The sliding-window operators that cpu_conv leaves: the rarer ones, float64, and more than three
// spatial axes.
#include "kernels/cpu/extra/columns.h"
#include "kernels/cpu/extra/placement.h"
#include "kernels/cpu/extra/products.h"
#include "plugin_packs/common/cpu/plugin.h"
#include "plugin_packs/common/onnx/window.h"
#include "plugin_packs/cpu_extra/images.h"
#include "plugin_packs/cpu_extra/workspace.h"

namespace mini_infer::cpu_packs {
namespace {

std::vector<cpu::WindowAxis> kernel_axes(const Window<int64_t>& window) {
  std::vector<cpu::WindowAxis> axes;
  for (const WindowAxis<int64_t>& axis : window) {
    axes.push_back({axis.input, axis.output, axis.kernel, axis.stride, axis.dilation,
                    axis.pad_begin, axis.pad_end});
  }
  return axes;
}

// One item's columns, and the product of each group that reads or writes them.
struct ColumnProduct {
  std::vector<cpu::WindowAxis> window;
  cpu::MatmulShape shape;
  int64_t for_product = 0;

  ColumnProduct(const Setup& setup, const Window<int64_t>& axes, cpu::MatmulShape product,
                int64_t groups, int64_t column_count)
      : window(kernel_axes(axes)), shape(std::move(product)) {
    for (int64_t group = 1; group < groups; ++group) {
      shape.pairs.push_back({group, group});
    }
    WorkspacePlan workspace;
    workspace.add(column_count * element_bytes(setup.output()));
    for_product = workspace.add(setup, shape);
    workspace.reserve(setup);
  }
};

// A Conv is a DeformConv without offsets.
class PlainConv : public RealPlugin<PlainConv, DeformConvParam> {
 public:
  bool accept(Node node) {
    deforms_ = node.is("DeformConv");
    return true;
  }

  ColumnProduct configure(const Setup& setup) const {
    const Tensor weights = setup.input(1);
    const int64_t groups = param().group;
    const cpu::MatmulShape shape{.rows = weights.dim(0) / groups,
                                 .depth = weights.size(1, weights.rank()),
                                 .columns = setup.output().size(2, weights.rank())};
    return {setup,
            conv_window(param(), setup.input(0).dims().to_vector(), weights.dims().to_vector()),
            shape, groups, groups * shape.depth * shape.columns};
  }

  template <class T>
  void enqueue(const Call& call, const ColumnProduct& product) const {
    const cpu::Images<T> y = output_images<T>(call.output());
    const cpu::Deformation<T> deformation{
        .groups = param().offset_group,
        .offsets = deforms_ ? call.input(DeformConvParam::kOffsets).data<T>() : nullptr,
        .mask = optional_input<T>(call, DeformConvParam::kMask)};
    T* columns = call.workspace<T>();
    cpu::fill_with_bias(optional_input<T>(call, deforms_ ? DeformConvParam::kBias : 2), y);

    for (int64_t item = 0; item < y.batch; ++item) {
      cpu::write_columns(product.window, input_images<T>(call.input(0)), deformation, item, columns,
                         parallel_of(call));
      cpu::add_matmul(product.shape, call.input(1).data<T>(), columns, y.plane(item, 0),
                      workspace_at(call, product.for_product), parallel_of(call));
    }
  }

 private:
  bool deforms_ = false;
};

struct PlainConvTranspose : RealPlugin<PlainConvTranspose, ConvTransposeParam> {
  ColumnProduct configure(const Setup& setup) const {
    const Tensor x = setup.input(0);
    const Tensor weights = setup.input(1);
    Window<int64_t> window =
        conv_transpose_window(param(), x.dims().to_vector(), weights.dims().to_vector());
    for (WindowAxis<int64_t>& axis : window) {
      std::swap(axis.input, axis.output);
    }

    const int64_t groups = param().group;
    const cpu::MatmulShape shape{.rows = weights.size(1, x.rank()),
                                 .depth = weights.dim(0) / groups,
                                 .columns = x.size(2, x.rank()),
                                 .transpose_a = true};
    return {setup, window, shape, groups, groups * shape.rows * shape.columns};
  }

  template <class T>
  void enqueue(const Call& call, const ColumnProduct& product) const {
    const cpu::Images<const T> x = input_images<T>(call.input(0));
    const cpu::Images<T> y = output_images<T>(call.output());
    T* columns = call.workspace<T>();
    cpu::fill_with_bias(optional_input<T>(call, 2), y);

    for (int64_t item = 0; item < y.batch; ++item) {
      std::fill_n(columns, param().group * product.shape.rows * product.shape.columns, 0);
      cpu::add_matmul(product.shape, call.input(1).data<T>(), x.plane(item, 0), columns,
                      workspace_at(call, product.for_product), parallel_of(call));
      cpu::add_columns(product.window, y.channels, columns, y.plane(item, 0), parallel_of(call));
    }
  }
};

struct Col2Im : RealPlugin<Col2Im, Col2ImParam> {
  template <class T>
  void enqueue(const Call& call) const {
    const OutputTensor y = call.output();
    const Window<int64_t> window =
        slide_window(param(), y.dims().to_vector(), input_or_field(call, Param::kBlockShape));
    fill(call, y, {});
    cpu::add_columns(kernel_axes(window), y.size(0, 2), call.input(Param::kColumns).data<T>(),
                     y.data<T>(), parallel_of(call));
  }
};

struct MaxUnpool : RealPlugin<MaxUnpool, MaxUnpoolParam> {
  template <class T>
  static void enqueue(const Call& call) {
    const Tensor x = call.input(Param::kData);
    const OutputTensor y = call.output();
    fill(call, y, {});
    const auto outside = cpu::unpool(x.data<T>(), call.input(Param::kIndices).data<int64_t>(),
                                     x.size(), y.data<T>(), y.size());
    require(!outside, "the index ", outside.value_or(0), " is outside an output of ", y.size(),
            " elements");
  }
};

MINI_INFER_ON_LOAD add_plugins<PlainConv>({"Conv", "DeformConv"});
REGISTER_PLUGIN(PlainConvTranspose, "", "ConvTranspose");
REGISTER_PLUGIN(Col2Im, "", "Col2Im");
REGISTER_PLUGIN(MaxUnpool, "", "MaxUnpool");

}  // namespace
}  // namespace mini_infer::cpu_packs
