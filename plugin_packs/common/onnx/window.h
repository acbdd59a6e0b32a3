// Convolution and pooling: their parameters, and where the sliding window goes.
#pragma once

#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {

enum class AutoPad { kNotSet, kValid, kSameUpper, kSameLower };

struct WindowParam {
  std::string auto_pad = "NOTSET";
  Integers kernel_shape;
  Integers strides;
  Integers dilations;
  Integers pads;           // All the beginnings, then all the ends.
  bool ceil_mode = false;  // A field of pooling only.

  void fields(Fields& field) {
    field("auto_pad", auto_pad);
    field("kernel_shape", kernel_shape);
    field("strides", strides);
    field("dilations", dilations);
    field("pads", pads);
  }

  AutoPad padding() const {
    return auto_pad.empty() ? AutoPad::kNotSet
                            : choice<AutoPad>("auto_pad", auto_pad,
                                              {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  }
};

struct ConvParam : WindowParam {
  int64_t group = 1;

  void fields(Fields& field) {
    WindowParam::fields(field);
    field("group", group);
  }
};

struct ConvTransposeParam : ConvParam {
  Integers output_padding;
  Integers output_shape;

  void fields(Fields& field) {
    ConvParam::fields(field);
    field("output_padding", output_padding);
    field("output_shape", output_shape);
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

struct Col2ImParam : WindowParam {
  enum Input { kColumns, kImageShape, kBlockShape };
};

struct MaxUnpoolParam : WindowParam {
  enum Input { kData, kIndices, kShape };
};

// For MaxPool, AveragePool and LpPool alike.
struct PoolParam : WindowParam {
  bool count_include_pad = false;
  bool storage_order = false;  // MaxPool's indices are column-major.
  int64_t p = 2;

  void fields(Fields& field) {
    WindowParam::fields(field);
    field("ceil_mode", ceil_mode);
    field("count_include_pad", count_include_pad);
    field("storage_order", storage_order);
    field("p", p);
  }
};

// Output o reads the inputs o * stride - pad_begin + k * dilation, for k in [0, kernel).
// With ceil_mode the last window may reach past pad_end, and an average never counts that part.
template <class Size>
struct WindowAxis {
  Size input;
  Size output;
  Size kernel;
  int64_t stride;
  int64_t dilation;
  Size pad_begin;
  Size pad_end;

  Size span() const { return (kernel - 1) * dilation + 1; }
};

// One entry for each spatial axis.
template <class Size>
using Window = std::vector<WindowAxis<Size>>;

// An entry of a list that may be left out, in which case every entry is `lowest`.
inline int64_t window_entry(const char* name, const Integers& list, size_t length, size_t index,
                            int64_t lowest) {
  if (list.empty()) {
    return lowest;
  }
  require(list.size() == length, name, " has ", list.size(), " entries, but needs ", length);
  require(lowest <= list[index] && list[index] <= INT32_MAX, name, " holds ", list[index],
          ", but its entries must be from ", lowest, " to ", INT32_MAX);
  return list[index];
}

// All but the output size and automatic padding.
template <class Size>
WindowAxis<Size> declared_axis(const WindowParam& param, size_t rank, size_t index, Size input,
                               Size kernel) {
  const Integers& pads = param.padding() == AutoPad::kNotSet ? param.pads : Integers();
  return {input,
          0,
          kernel,
          window_entry("strides", param.strides, rank, index, 1),
          window_entry("dilations", param.dilations, rank, index, 1),
          window_entry("pads", pads, 2 * rank, index, 0),
          window_entry("pads", pads, 2 * rank, rank + index, 0)};
}

template <class Size>
void share_padding(WindowAxis<Size>& axis, Size total, bool extra_at_end) {
  const Size half = floor_divide(total, 2);
  axis.pad_begin = extra_at_end ? half : total - half;
  axis.pad_end = total - axis.pad_begin;
}

// `input` is the whole shape, [N, C, spatial...], and `kernel` only the spatial part.
template <class Size>
Window<Size> slide_window(const WindowParam& param, const std::vector<Size>& input,
                          const std::vector<Size>& kernel) {
  require(input.size() == kernel.size() + 2, "the kernel has ", kernel.size(),
          " axes, so the input must have rank ", kernel.size() + 2, ", but it has ", input.size());
  const AutoPad padding = param.padding();

  Window<Size> window;
  for (size_t i = 0; i < kernel.size(); ++i) {
    WindowAxis<Size> axis = declared_axis(param, kernel.size(), i, input[i + 2], kernel[i]);

    if (padding == AutoPad::kSameUpper || padding == AutoPad::kSameLower) {
      axis.output = ceil_divide(axis.input, axis.stride);
      const Size missing = (axis.output - 1) * axis.stride + axis.span() - axis.input;
      share_padding(axis, max(missing, Size(0)), padding == AutoPad::kSameUpper);
    } else {
      const Size travel = axis.input + axis.pad_begin + axis.pad_end - axis.span();
      axis.output = floor_divide(travel, axis.stride) + 1;
      if (param.ceil_mode) {
        // No window may start past the input's last element.
        axis.output = min(ceil_divide(travel, axis.stride) + 1,
                          ceil_divide(axis.input + axis.pad_begin, axis.stride));
      }
    }
    window.push_back(axis);
  }
  return window;
}

// Both shapes are whole. In a plugin: conv_window(param, x.dims().to_vector(), ...).
template <class Size>
Window<Size> conv_window(const ConvParam& param, const std::vector<Size>& input,
                         const std::vector<Size>& weights) {
  return slide_window(param, input, std::vector<Size>(weights.begin() + 2, weights.end()));
}

template <class Size>
Window<Size> pool_window(const PoolParam& param, const std::vector<Size>& input) {
  const Integers& kernel = param.kernel_shape;
  require(!kernel.empty(), "the field 'kernel_shape' is missing");
  for (size_t i = 0; i < kernel.size(); ++i) {
    window_entry("kernel_shape", kernel, kernel.size(), i, 1);
  }
  return slide_window(param, input, std::vector<Size>(kernel.begin(), kernel.end()));
}

// Here input i adds to the outputs i * stride - pad_begin + k * dilation. Pads may be negative.
template <class Size>
Window<Size> conv_transpose_window(const ConvTransposeParam& param, const std::vector<Size>& input,
                                   const std::vector<Size>& weights) {
  const size_t rank = input.size() - 2;
  const AutoPad padding = param.padding();
  const Integers& wanted = param.output_shape;
  require(wanted.empty() || wanted.size() == rank || wanted.size() == rank + 2, "output_shape has ",
          wanted.size(), " entries, but needs ", rank);

  Window<Size> window;
  for (size_t i = 0; i < rank; ++i) {
    WindowAxis<Size> axis = declared_axis(param, rank, i, input[i + 2], weights[i + 2]);
    const Size full = (axis.input - 1) * axis.stride + axis.span() +
                      window_entry("output_padding", param.output_padding, rank, i, 0);

    if (wanted.empty() && (padding == AutoPad::kNotSet || padding == AutoPad::kValid)) {
      axis.output = full - axis.pad_begin - axis.pad_end;
    } else {
      axis.output =
          wanted.empty() ? axis.input * axis.stride : Size(wanted[wanted.size() - rank + i]);
      // An output that is larger than the full result grows at its end.
      share_padding(axis, max(full - axis.output, Size(0)), padding == AutoPad::kSameUpper);
      axis.pad_end = full - axis.pad_begin - axis.output;
    }
    window.push_back(axis);
  }
  return window;
}

inline Shape window_output_shape(const ShapeContext& node, Dim channels,
                                 const Window<Dim>& window) {
  // With it, no kernel's count of padded elements or of taps can overflow.
  constexpr int64_t kLargestReach = int64_t{1} << 32;

  Shape shape = {node.input(0).dim(0), channels};
  Dim reach = 1;
  for (const WindowAxis<Dim>& axis : window) {
    const int64_t pads = axis.pad_begin.number().value_or(0) + axis.pad_end.number().value_or(0);
    reach *= max(axis.span(), Dim(axis.stride)) + max<int64_t>(pads, 0);
    node.require(reach <= kLargestReach, "the window, with its strides and pads, is too large");
    node.require(axis.output >= 1, "the padded input is smaller than the window on axis ",
                 shape.size(), ", which leaves no output");
    shape.push_back(axis.output);
  }
  return shape;
}

// What every kind of convolution asks of its input, its weights and its fields.
inline void check_conv_weights(const ShapeContext& node, const ConvParam& param, int weights) {
  require_rank(node, 0, 3, kUnbounded);
  require_rank(node, weights, node.input(0).rank());
  require(param.group >= 1, "group is ", param.group, ", but must be positive");

  const Shape shape = node.input(weights).shape();
  const Shape kernel(shape.begin() + 2, shape.end());
  for (const Dim& size : kernel) {
    node.require(size >= 1, "the kernel is empty");
  }
  if (!param.kernel_shape.empty()) {
    node.require_same_shape(Shape(param.kernel_shape.begin(), param.kernel_shape.end()), kernel,
                            "kernel_shape disagrees with the weights");
  }
  node.require(shape[0] % param.group == 0, "the weights' first dim must be a multiple of group");
}

// Checks the shapes of a convolution's inputs, and returns its output's.
inline Shape conv_output_shape(const ShapeContext& node, const ConvParam& param, int weights = 1,
                               int bias = 2) {
  check_conv_weights(node, param, weights);
  const Shape x = node.input(0).shape();
  const Shape w = node.input(weights).shape();
  node.require(x[1] == w[1] * param.group,
               "the input's channels differ from those that the weights expect");
  if (const Value b = node.input(bias)) {
    require_rank(node, bias, 1);
    node.require(b.dim(0) == w[0], "the bias must have one element for each output channel");
  }
  Shape shape = window_output_shape(node, w[0], conv_window(param, x, w));
  node.set_multiply_adds(shape, product(Shape(w.begin() + 1, w.end())));
  return shape;
}

}  // namespace mini_infer::onnx_ops
