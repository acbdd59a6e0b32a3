// Operators that rearrange elements or make them, whatever their type.
#include "plugin_packs/onnx_ops/movement.h"

#include <array>
#include <cstring>

#include "kernels/cuda/copy.h"
#include "kernels/cuda/elementwise.h"
#include "plugin_packs/cuda_common/tensors.h"
#include "plugin_packs/onnx_ops/slice.h"
#include "plugin_packs/onnx_ops/transpose_formats.h"

namespace mini_infer::cuda_packs {
namespace {

// All inputs but the first are sizes, axes or scalars, which stay on the host.
template <class Derived, class Param = NoParam>
class Movement : public CUDAPlugin<Derived, Param> {
 public:
  using Types = AnyType;

  static void formats(Formats& formats) { add_format(formats, kLinear); }

 protected:
  static void add_format(Formats& formats, const char* layout) {
    Format& format = formats.add(layout);
    for (int index = 1; index < formats.node().input_count(); ++index) {
      format.on_host(index);
    }
  }
};

// Part of a tensor: where it starts, and the strides along the model's axes.
struct Region {
  const void* data;
  cuda::Strides strides;
  size_t element_size;

  explicit Region(const Tensor& tensor)
      : data(tensor.raw()),
        strides(tensor.strides().to_vector()),
        element_size(size_of(tensor.dtype())) {}

  void skip(int axis, int64_t count) {
    data =
        static_cast<const char*>(data) + count * strides[axis] * static_cast<int64_t>(element_size);
  }
};

// Copies in the order of the output's layout, so that neighbouring threads write neighbours.
void copy_region(const Tensor& output, const cuda::Shape& shape, const Region& from,
                 const Region& to, cudaStream_t stream) {
  const MemoryOrder order(output);
  cuda::strided_copy(from.element_size, order.apply(shape), {from.data, order.apply(from.strides)},
                     const_cast<void*>(to.data), order.apply(to.strides), stream);
}

void copy_to_output(const Region& from, const Tensor& output, cudaStream_t stream) {
  copy_region(output, output.dims().to_vector(), from, Region(output), stream);
}

// Sets every element to the scalar, if there is one.
void fill(const OutputTensor& y, const std::optional<Tensor>& scalar, float otherwise,
          cudaStream_t stream) {
  std::array<char, sizeof(int64_t)> bytes{};
  const bool is_converted = Floats::visit(y.dtype(), [&]<class T>(TypeTag<T>) {
    const T value = saturate<T>(scalar ? scalar->scalar<float>() : otherwise);
    std::memcpy(bytes.data(), &value, sizeof(value));
  });
  if (!is_converted && scalar) {
    std::memcpy(bytes.data(), scalar->raw(), size_of(y.dtype()));
  } else if (y.dtype() == DataType::kFloat64) {
    const double value = otherwise;
    std::memcpy(bytes.data(), &value, sizeof(value));
  }
  cuda::fill(size_of(y.dtype()), y.size(), bytes.data(), y.raw(), stream);
}

class View : public Movement<View> {
 public:
  static void formats(Formats& formats) {
    add_format(formats, kLinear);
    if (only_pixels_change(formats.node())) {
      Format& format = formats.add().input(0, kChannelsLast).output(0, kChannelsLast);
      format.on_host(1);
    }
  }

  static void configure(const Setup& setup) { setup.offer_view(); }

  static void enqueue(const Call& call) {
    const OutputTensor y = call.output();
    cuda::strided_copy(size_of(y.dtype()), {y.size()}, {call.input(0).raw(), {1}}, y.raw(), {1},
                       get_cuda_stream(call));
  }

 private:
  // Then the channels-last bytes stay as they are too, as when an image becomes a row of tokens.
  static bool only_pixels_change(Node node) {
    const Value x = node.input(0);
    const Value y = node.output();
    return x.rank() >= 3 && y.rank() >= 3 && x.dim(0).is(y.dim(0)) && x.dim(1).is(y.dim(1));
  }
};

REGISTER_PLUGIN(View, "", "Identity");
REGISTER_PLUGIN(View, "", "Reshape");
REGISTER_PLUGIN(View, "", "Flatten");
REGISTER_PLUGIN(View, "", "Squeeze");
REGISTER_PLUGIN(View, "", "Unsqueeze");

class Transpose : public Movement<Transpose, onnx_ops::TransposeParam> {
 public:
  static void formats(Formats& formats) { onnx_ops::add_transpose_formats(formats); }

  // Moving the channels of a channels-last tensor to the end, for one, moves no byte.
  void configure(const Setup& setup) const {
    const Tensor y = setup.output();
    const Region from = source(setup);
    for (int axis = 0; axis < y.rank(); ++axis) {
      if (y.dim(axis) != 1 && from.strides[axis] != y.strides()[axis]) {
        return;
      }
    }
    setup.offer_view();
  }

  void enqueue(const Call& call) const {
    copy_to_output(source(call), call.output(), get_cuda_stream(call));
  }

 private:
  Region source(const Call& call) const {
    const Tensor x = call.input(0);
    Region region(x);
    region.strides.clear();
    for (const int axis : param().permutation(x.rank())) {
      region.strides.push_back(x.strides()[axis]);
    }
    return region;
  }
};

REGISTER_PLUGIN(Transpose, "", "Transpose");

class Slice : public Movement<Slice, onnx_ops::SliceParam> {
 public:
  static void formats(Formats& formats) {
    add_format(formats, kLinear);
    add_format(formats, kChannelsLast);
  }

  void enqueue(const Call& call) const {
    const auto axes = onnx_ops::resolve_slice(param(), call);
    Region from(call.input(0));
    for (int axis = 0; axis < std::ssize(axes); ++axis) {
      from.skip(axis, axes[axis].start);
      from.strides[axis] *= axes[axis].step;
    }
    copy_to_output(from, call.output(), get_cuda_stream(call));
  }
};

REGISTER_PLUGIN(Slice, "", "Slice");

class Expand : public Movement<Expand> {
 public:
  static void configure(const Setup& setup) {
    if (setup.input(0).size() == setup.output().size()) {
      setup.offer_view();
    }
  }

  static void enqueue(const Call& call) {
    Region from(call.input(0));
    from.strides = MemoryOrder(call.output()).operand(call.input(0)).strides;
    copy_to_output(from, call.output(), get_cuda_stream(call));
  }
};

REGISTER_PLUGIN(Expand, "", "Expand");

class Tile : public Movement<Tile> {
 public:
  static void enqueue(const Call& call) {
    const Tensor x = call.input(0);
    const OutputTensor y = call.output();
    cuda::Shape shape;
    cuda::Strides strides;
    for (int axis = 0; axis < x.rank(); ++axis) {
      shape.insert(shape.end(), {y.dim(axis) / x.dim(axis), x.dim(axis)});
      strides.insert(strides.end(), {0, x.strides()[axis]});
    }
    cuda::strided_copy(size_of(y.dtype()), shape, {x.raw(), strides}, y.raw(),
                       cuda::dense_strides(shape), get_cuda_stream(call));
  }
};

REGISTER_PLUGIN(Tile, "", "Tile");

// Both tensors are seen as [batch, channel, row, row of the block, column, column of the block].
class MoveBlocks : public Movement<MoveBlocks, onnx_ops::BlockParam> {
 public:
  static void formats(Formats& formats) { add_both_layouts(formats); }

  bool accept(Node node) {
    to_space_ = node.is("DepthToSpace");
    return true;
  }

  void enqueue(const Call& call) const {
    const Tensor y = call.output();
    const Tensor deep = to_space_ ? call.input(0) : y;
    const Tensor wide = to_space_ ? y : call.input(0);
    const int64_t block = param().blocksize;
    const int64_t channel_step = param().channel_major() ? block * block : 1;
    const int64_t block_step = param().channel_major() ? 1 : wide.dim(1);

    const Span<int64_t> d = deep.strides();
    const Span<int64_t> w = wide.strides();
    const cuda::Strides in_deep = {d[0], d[1] * channel_step, d[2], d[1] * block_step * block,
                                   d[3], d[1] * block_step};
    const cuda::Strides in_wide = {w[0], w[1], w[2] * block, w[2], w[3] * block, w[3]};
    const MemoryOrder order(y);
    cuda::strided_copy(
        size_of(y.dtype()),
        order.apply(cuda::Shape{wide.dim(0), wide.dim(1), deep.dim(2), block, deep.dim(3), block}),
        {call.input(0).raw(), order.apply(to_space_ ? in_deep : in_wide)}, call.output().raw(),
        order.apply(to_space_ ? in_wide : in_deep), get_cuda_stream(call));
  }

 private:
  bool to_space_ = false;
};

REGISTER_PLUGIN(MoveBlocks, "", "DepthToSpace");
REGISTER_PLUGIN(MoveBlocks, "", "SpaceToDepth");

class Trilu : public Movement<Trilu, onnx_ops::TriluParam> {
 public:
  void enqueue(const Call& call) const {
    const Tensor x = call.input(0);
    const int64_t diagonal = call.has_input(1) ? call.input(1).scalar<int64_t>() : 0;
    cuda::keep_triangle(size_of(x.dtype()),
                        {x.size(0, x.rank() - 2), x.dim(-2), x.dim(-1), diagonal, param().upper},
                        x.raw(), call.output().raw(), get_cuda_stream(call));
  }
};

REGISTER_PLUGIN(Trilu, "", "Trilu");

class Concat : public Movement<Concat, onnx_ops::ConcatParam> {
 public:
  static void formats(Formats& formats) { add_both_layouts(formats); }

  void enqueue(const Call& call) const {
    const OutputTensor y = call.output();
    const int axis = normalize_axis(param().axis, y.rank());
    Region to(y);
    for (int index = 0; index < call.input_count(); ++index) {
      const Tensor x = call.input(index);
      if (x.size() != 0) {
        copy_region(y, x.dims().to_vector(), Region(x), to, get_cuda_stream(call));
        to.skip(axis, x.dim(axis));
      }
    }
  }
};

REGISTER_PLUGIN(Concat, "", "Concat");

class Split : public Movement<Split, onnx_ops::SplitParam> {
 public:
  // An output's dims say where the next one starts, so none may be left out.
  static bool accept(Node node) {
    for (int index = 0; index < node.output_count(); ++index) {
      if (!node.output(index)) {
        return false;
      }
    }
    return true;
  }

  static void formats(Formats& formats) {
    add_format(formats, kLinear);
    add_format(formats, kChannelsLast);
  }

  void enqueue(const Call& call) const {
    const int axis = normalize_axis(param().axis, call.input(0).rank());
    Region from(call.input(0));
    for (int index = 0; index < call.output_count(); ++index) {
      copy_to_output(from, call.output(index), get_cuda_stream(call));
      from.skip(axis, call.output(index).dim(axis));
    }
  }
};

REGISTER_PLUGIN(Split, "", "Split");

class Pad : public Movement<Pad, onnx_ops::PadParam> {
 public:
  bool accept(Node /*node*/) const { return param().pad_mode() == onnx_ops::PadMode::kConstant; }

  static void formats(Formats& formats) {
    add_format(formats, kLinear);
    add_format(formats, kChannelsLast);
  }

  void enqueue(const Call& call) const {
    const Tensor x = call.input(0);
    const OutputTensor y = call.output();
    const bool has_value = call.has_input(Param::kValue) && call.input(Param::kValue).size() != 0;
    fill(y, has_value ? std::optional(call.input(Param::kValue)) : std::nullopt, param().value,
         get_cuda_stream(call));

    const auto pads = onnx_ops::resolve_pads(param(), call);
    Region from(x);
    Region to(y);
    cuda::Shape kept(x.rank());
    for (int axis = 0; axis < x.rank(); ++axis) {
      const int64_t cut_before = std::max<int64_t>(-pads[axis].begin, 0);
      const int64_t cut_after = std::max<int64_t>(-pads[axis].end, 0);
      kept[axis] = std::max<int64_t>(x.dim(axis) - cut_before - cut_after, 0);
      from.skip(axis, cut_before);
      to.skip(axis, std::max<int64_t>(pads[axis].begin, 0));
    }
    copy_region(y, kept, from, to, get_cuda_stream(call));
  }
};

REGISTER_PLUGIN(Pad, "", "Pad");

class ConstantOfShape : public Movement<ConstantOfShape, onnx_ops::ConstantOfShapeParam> {
 public:
  static constexpr int kTypedInput = -1;

  static void formats(Formats& formats) { formats.add().on_host(0); }

  void enqueue(const Call& call) const {
    const TensorField& value = param().value;
    fill(call.output(), value ? std::optional(value.tensor()) : std::nullopt, 0,
         get_cuda_stream(call));
  }
};

REGISTER_PLUGIN(ConstantOfShape, "", "ConstantOfShape");

// Not in 16-bit floats, which cannot count far.
class Range : public SimpleCUDAPlugin<Range> {
 public:
  using Types = TypeList<float, int64_t, int32_t>;
  static constexpr int kTypedInput = -1;

  static void formats(Formats& formats) { formats.add().on_host(0).on_host(1).on_host(2); }

  template <class T>
  void enqueue(const Call& call) const {
    const OutputTensor y = call.output();
    const T start = call.input(0).scalar<T>();
    const T step = call.input(2).scalar<T>();
    if constexpr (std::is_integral_v<T>) {
      cuda::integer_range(kType<T>, y.size(), start, step, y.raw(), get_cuda_stream(call));
    } else {
      cuda::float_range(kType<T>, y.size(), start, step, y.raw(), get_cuda_stream(call));
    }
  }
};

REGISTER_PLUGIN(Range, "", "Range");

}  // namespace
}  // namespace mini_infer::cuda_packs
