// DFT and STFT, window functions and mel filters.
#include "plugin_packs/common/onnx/signals.h"
#include "plugin_packs/onnx_ops/schemas/contents.h"

namespace mini_infer::onnx_ops {
namespace {

void require_signal(const ShapeContext& node) {
  require_type(node, 0, TypeClass::kFloat);
  require_rank(node, 0, 2, kUnbounded);
  node.require_broadcasts_to(node.input(0).dim(-1), 2, "the signal's last dim must be 1 or 2");
}

void infer_dft(ShapeContext& node, const DftParam& param) {
  using enum DftParam::Input;
  require_signal(node);
  const Value x = node.input(kSignal);
  Shape shape = x.shape();
  shape.back() = param.unfolds() ? 1 : 2;

  const std::optional<Dim> length = node.input(kLength) ? known_integer(node, kLength) : 0;
  const std::optional<Dim> given =
      node.input(kAxis) ? known_integer(node, kAxis) : default_dft_axis(node);
  if (!length || !given || !given->number()) {
    std::generate(shape.begin(), shape.end() - 1, [&] { return node.late_dim(); });
    return node.set_output(0, x.dtype(), shape);
  }

  const int axis = normalize_axis(*given->number(), x.rank());
  require(axis + 1 < x.rank(), "the last axis holds the parts of a number, and no signal");
  const Dim size = node.input(kLength) ? *length
                   : param.unfolds()   ? 2 * (shape[axis] - 1)
                                       : shape[axis];
  node.require(size >= 1, "the transform's length must be positive");
  shape[axis] = param.onesided && !param.inverse ? size / 2 + 1 : size;
  node.set_output(0, x.dtype(), shape);
}

void infer_stft(ShapeContext& node, const StftParam& param) {
  using enum StftParam::Input;
  const Value x = node.input(kSignal);
  const Value window = node.input(kWindow);
  require_rank(node, kSignal, 2, 3);
  require_type(node, kSignal, TypeClass::kFloat);
  if (x.rank() == 3) {
    require_signal(node);
  }
  require_rank(node, kWindow, 1);
  require(!window || window.dtype() == x.dtype(), "the window must have the signal's type");

  const std::optional<Dim> step = known_integer(node, kStep);
  const std::optional<Dim> length = node.input(kLength) ? known_integer(node, kLength)
                                    : window            ? window.dim(0)
                                                        : x.dim(1);
  if (!step || !length) {
    return node.set_output(0, x.dtype(), {x.dim(0), node.late_dim(), node.late_dim(), 2});
  }

  node.require(*step >= 1, "frame_step must be positive");
  node.require(*length >= 1, "a frame cannot be empty");
  node.require(*length <= x.dim(1), "the signal is shorter than a frame");
  require_shape(node, kWindow, {*length});
  node.set_output(
      0, x.dtype(),
      {x.dim(0), (x.dim(1) - *length) / *step + 1, param.onesided ? *length / 2 + 1 : *length, 2});
}

void infer_cosine_window(ShapeContext& node, const CosineWindowParam& param) {
  node.set_output(0, type_from_code(param.output_datatype), {size_from(node, 0)});
}

void infer_mel_weights(ShapeContext& node, const MelWeightParam& param) {
  using enum MelWeightParam::Input;
  for (const int input : {kSampleRate, kLowest, kHighest}) {
    require_scalar(node, input);
  }
  const std::optional<Dim> length = known_integer(node, kDftLength);
  node.require(length.value_or(0) >= 0, "dft_length is negative");
  node.set_output(0, type_from_code(param.output_datatype),
                  {length ? *length / 2 + 1 : node.late_dim(), size_from(node, kFilters)});
}

REGISTER_SCHEMA("", "DFT", infer_dft).versions(17).inputs(1, 3);
REGISTER_SCHEMA("", "STFT", infer_stft).versions(17).inputs(2, 4);
REGISTER_SCHEMA("", "BlackmanWindow", infer_cosine_window).versions(17);
REGISTER_SCHEMA("", "HammingWindow", infer_cosine_window).versions(17);
REGISTER_SCHEMA("", "HannWindow", infer_cosine_window).versions(17);
REGISTER_SCHEMA("", "MelWeightMatrix", infer_mel_weights).versions(17).inputs(5);

}  // namespace
}  // namespace mini_infer::onnx_ops
