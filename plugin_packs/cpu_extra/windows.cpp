// The sliding-window operators that cpu_conv leaves: the rarer ones, float64, and more than three
// spatial axes. Each goes through columns, which are [channel][tap][window position].
#include "plugin_packs/common/onnx/window.h"
#include "plugin_packs/cpu_extra/matrix.h"
#include "plugin_packs/cpu_extra/samples.h"

namespace mini_infer::cpu_packs {
namespace {

// Calls visit(position, coordinates) for each place of the window, with one tap's pixel there.
template <class Visit>
void for_each_position(const Window<int64_t>& window, int64_t tap, const Visit& visit) {
  Integers first(window.size());
  int64_t positions = 1;
  for (size_t axis = window.size(); axis-- > 0;) {
    first[axis] = tap % window[axis].kernel * window[axis].dilation - window[axis].pad_begin;
    tap /= window[axis].kernel;
    positions *= window[axis].output;
  }

  Integers coordinates = first;
  for (int64_t position = 0; position < positions; ++position) {
    visit(position, coordinates);
    for (size_t axis = window.size(); axis-- > 0;) {
      coordinates[axis] += window[axis].stride;
      if (coordinates[axis] < first[axis] + window[axis].output * window[axis].stride) {
        break;
      }
      coordinates[axis] = first[axis];
    }
  }
}

// Adds every column to the pixel that it stands for.
template <class T>
void add_columns(const Call& call, const Window<int64_t>& window, int64_t planes, const T* columns,
                 T* images) {
  int64_t taps = 1;
  int64_t pixels = 1;
  for (const WindowAxis<int64_t>& axis : window) {
    taps *= axis.kernel;
    pixels *= axis.input;
  }

  Integers targets;
  for (int64_t tap = 0; tap < taps; ++tap) {
    for_each_position(window, tap, [&](int64_t /*position*/, const Integers& coordinates) {
      int64_t pixel = 0;
      for (size_t axis = 0; axis < window.size() && pixel >= 0; ++axis) {
        const bool is_inside = 0 <= coordinates[axis] && coordinates[axis] < window[axis].input;
        pixel = is_inside ? pixel * window[axis].input + coordinates[axis] : -1;
      }
      targets.push_back(pixel);
    });
  }

  call.parallel_for(planes, [&](int64_t plane, int /*worker*/) {
    const T* column = columns + plane * targets.size();
    T* image = images + plane * pixels;
    for (size_t i = 0; i < targets.size(); ++i) {
      if (targets[i] >= 0) {
        image[targets[i]] += column[i];
      }
    }
  });
}

template <class T>
void fill_with_bias(const Call& call, int bias) {
  const OutputTensor y = call.output();
  const T* values = optional_input<T>(call, bias);
  const int64_t pixels = y.size(2, y.rank());
  for (int64_t plane = 0; plane < y.size(0, 2); ++plane) {
    std::fill_n(y.data<T>() + plane * pixels, pixels,
                values != nullptr ? values[plane % y.dim(1)] : 0);
  }
}

// One item's columns, and the product of each group that reads or writes them.
struct ColumnProduct {
  Window<int64_t> window;
  MatmulShape shape;
  int64_t for_product = 0;

  ColumnProduct(const Setup& setup, Window<int64_t> axes, MatmulShape product, int64_t groups,
                int64_t column_count)
      : window(std::move(axes)), shape(std::move(product)) {
    for (int64_t group = 1; group < groups; ++group) {
      shape.pairs.push_back({group, group});
    }
    WorkspacePlan workspace;
    workspace.add(column_count * element_bytes(setup.output()));
    for_product = workspace.add(setup, shape);
    workspace.reserve(setup);
  }
};

struct DeformConvParam : ConvParam {
  enum Input { kData, kWeights, kOffsets, kBias, kMask };

  int64_t offset_group = 1;

  void fields(Fields& field) {
    ConvParam::fields(field);
    field("offset_group", offset_group);
  }
};

void infer_deform_conv(ShapeContext& node, const DeformConvParam& param) {
  const DataType dtype = common_type(node, TypeClass::kFloat);
  Shape shape = conv_output_shape(node, param, DeformConvParam::kWeights, DeformConvParam::kBias);
  node.set_output(0, dtype, shape);

  require(param.offset_group > 0, "offset_group must be positive");
  node.require(node.input(0).dim(1) % param.offset_group == 0,
               "the channels must be a multiple of offset_group");
  shape[1] =
      product(node.input(DeformConvParam::kWeights).shape(), 2, shape.size()) * param.offset_group;
  require_shape(node, DeformConvParam::kMask, shape);
  shape[1] *= std::ssize(shape) - 2;
  require_shape(node, DeformConvParam::kOffsets, shape);
}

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
    const MatmulShape shape{.rows = weights.dim(0) / groups,
                            .depth = weights.size(1, weights.rank()),
                            .columns = setup.output().size(2, weights.rank())};
    return {setup,
            conv_window(param(), setup.input(0).dims().to_vector(), weights.dims().to_vector()),
            shape, groups, groups * shape.depth * shape.columns};
  }

  template <class T>
  void enqueue(const Call& call, const ColumnProduct& product) const {
    const Tensor weights = call.input(1);
    const OutputTensor y = call.output();
    fill_with_bias<T>(call, deforms_ ? DeformConvParam::kBias : 2);

    for (int64_t item = 0; item < y.dim(0); ++item) {
      call.parallel_for(
          param().offset_group * weights.size(2, y.rank()),
          [&](int64_t field, int /*worker*/) { write_columns<T>(call, product, item, field); });
      add_product(call, product.shape, weights.data<T>(), call.workspace<T>(),
                  y.data<T>() + item * y.size(1, y.rank()),
                  workspace_at(call, product.for_product));
    }
  }

 private:
  // A field is one tap of one group of channels, which share their offsets.
  template <class T>
  void write_columns(const Call& call, const ColumnProduct& product, int64_t item,
                     int64_t field) const {
    const Tensor x = call.input(0);
    const Span<int64_t> dims = spatial_dims(x);
    const int64_t taps = call.input(1).size(2, x.rank());
    const int64_t positions = product.shape.columns;
    const int64_t slot = item * param().offset_group * taps + field;
    const T* offsets = deforms_ ? call.input(DeformConvParam::kOffsets).data<T>() : nullptr;
    const T* mask = optional_input<T>(call, DeformConvParam::kMask);

    Samples<T> samples(dims);
    std::array<AxisTaps, MI_MAX_RANK> point;
    for_each_position(
        product.window, field % taps, [&](int64_t position, const Integers& coordinates) {
          for (size_t axis = 0; axis < dims.size(); ++axis) {
            const double offset =
                deforms_ ? offsets[(slot * dims.size() + axis) * positions + position] : 0;
            point[axis] = linear_taps(static_cast<double>(coordinates[axis]) + offset, dims[axis]);
          }
          samples.add_point(point.data(), mask != nullptr ? mask[slot * positions + position] : 1);
          samples.end_sample();
        });

    const int64_t channels = x.dim(1) / param().offset_group;
    for (int64_t channel = field / taps * channels; channel < (field / taps + 1) * channels;
         ++channel) {
      samples.read(x.data<T>() + (item * x.dim(1) + channel) * x.size(2, x.rank()),
                   call.workspace<T>() + (channel * taps + field % taps) * positions);
    }
  }

  bool deforms_ = false;
};

REGISTER_SCHEMA("", "DeformConv", infer_deform_conv).versions(19).inputs(3, 5);
MINI_INFER_ON_LOAD add_plugins<PlainConv>({"Conv", "DeformConv"});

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
    const MatmulShape shape{.rows = weights.size(1, x.rank()),
                            .depth = weights.dim(0) / groups,
                            .columns = x.size(2, x.rank()),
                            .transpose_a = true};
    return {setup, window, shape, groups, groups * shape.rows * shape.columns};
  }

  template <class T>
  void enqueue(const Call& call, const ColumnProduct& product) const {
    const Tensor x = call.input(0);
    const OutputTensor y = call.output();
    T* columns = call.workspace<T>();
    fill_with_bias<T>(call, 2);

    for (int64_t item = 0; item < y.dim(0); ++item) {
      std::fill_n(columns, param().group * product.shape.rows * product.shape.columns, 0);
      add_product(call, product.shape, call.input(1).data<T>(),
                  x.data<T>() + item * x.size(1, x.rank()), columns,
                  workspace_at(call, product.for_product));
      add_columns(call, product.window, y.dim(1), columns,
                  y.data<T>() + item * y.size(1, y.rank()));
    }
  }
};

REGISTER_PLUGIN(PlainConvTranspose, "", "ConvTranspose");

struct Col2Im : RealPlugin<Col2Im, WindowParam> {
  enum Input { kColumns, kImageShape, kBlockShape };

  static void infer_output_shapes(ShapeContext& node, const WindowParam& param) {
    const Value x = node.input(kColumns);
    require_rank(node, kColumns, 3);
    const int axes = fixed_length(node, kImageShape, 1, MI_MAX_RANK - 2);
    std::optional<Shape> shape = known_sizes(node, kImageShape, axes);
    const std::optional<Shape> block = known_sizes(node, kBlockShape, axes);
    if (!shape || !block) {
      return node.set_output(0, x.dtype(), node.late_shape(axes + 2));
    }

    node.require(product(*block) >= 1, "a block cannot be empty");
    shape->insert(shape->begin(), {x.dim(0), x.dim(1) / product(*block)});
    const Shape positions = window_output_shape(node, 1, slide_window(param, *shape, *block));
    require_shape(node, kColumns,
                  {x.dim(0), (*shape)[1] * product(*block), product(positions, 2, axes + 2)});
    node.set_output(0, x.dtype(), *shape);
  }

  template <class T>
  void enqueue(const Call& call) const {
    const OutputTensor y = call.output();
    fill(call, y, {});
    add_columns(call,
                slide_window(param(), y.dims().to_vector(), input_or_field(call, kBlockShape)),
                y.size(0, 2), call.input(kColumns).data<T>(), y.data<T>());
  }
};

REGISTER_PLUGIN(Col2Im, "", "Col2Im").versions(18).inputs(3);

struct MaxUnpool : RealPlugin<MaxUnpool, WindowParam> {
  enum Input { kData, kIndices, kShape };

  static void infer_output_shapes(ShapeContext& node, const WindowParam& param) {
    const Value x = node.input(kData);
    require_rank(node, kData, 2, kUnbounded);
    require(node.input(kIndices).dtype() == DataType::kInt64, "the indices must be int64");
    require_shape(node, kIndices, x.shape());
    if (node.input(kShape)) {
      const std::optional<Shape> given = known_sizes(node, kShape, x.rank());
      return node.set_output(0, x.dtype(), given ? *given : node.late_shape(x.rank()));
    }

    Shape shape = x.shape();
    const size_t axes = shape.size() - 2;
    for (size_t i = 0; i < axes; ++i) {
      const WindowAxis<Dim> axis =
          declared_axis<Dim>(param, axes, i, shape[i + 2],
                             window_entry("kernel_shape", param.kernel_shape, axes, i, 1));
      shape[i + 2] = (axis.input - 1) * axis.stride + axis.kernel - axis.pad_begin - axis.pad_end;
      node.require(shape[i + 2] >= 0, "the pads are larger than the output");
    }
    node.set_output(0, x.dtype(), shape);
  }

  template <class T>
  static void enqueue(const Call& call) {
    const T* values = call.input(kData).data<T>();
    const auto* indices = call.input(kIndices).data<int64_t>();
    const int64_t count = call.input(kData).size();
    const int64_t size = call.output().size();
    T* output = call.output().data<T>();

    fill(call, call.output(), {});
    for (int64_t i = 0; i < count; ++i) {
      require(0 <= indices[i] && indices[i] < size, "the index ", indices[i],
              " is outside an output of ", size, " elements");
      output[indices[i]] = values[i];
    }
  }
};

REGISTER_PLUGIN(MaxUnpool, "", "MaxUnpool").versions(9).inputs(2, 3);

}  // namespace
}  // namespace mini_infer::cpu_packs
