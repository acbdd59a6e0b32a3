// The operators that rearrange elements without reading them.
#pragma once

#include <numeric>

#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {

struct TransposeParam {
  Integers perm;

  void fields(Fields& field) { field("perm", perm); }

  // Output axis i is input axis permutation[i].
  std::vector<int> permutation(int rank) const {
    std::vector<int> axes = axes_or_all(perm, rank);
    require(static_cast<int>(axes.size()) == rank, "perm has ", perm.size(),
            " entries, but the input has rank ", rank);
    if (perm.empty()) {
      std::reverse(axes.begin(), axes.end());
    }
    return axes;
  }
};

// The permutation that moves axis 1 to the end, or else the one that moves it back.
inline std::vector<int> moving_channels(int rank, bool to_end) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (rank > 2) {
    std::rotate(axes.begin() + 1, to_end ? axes.begin() + 2 : axes.end() - 1, axes.end());
  }
  return axes;
}

struct ConcatParam {
  int64_t axis = 0;

  void fields(Fields& field) { field.required("axis", axis); }
};

// A plugin needs only the axis: the outputs' dims give the sizes.
struct SplitParam {
  int64_t axis = 0;
  Integers split;  // Input 1 from version 13.
  std::optional<int64_t> num_outputs;

  void fields(Fields& field) {
    field("axis", axis);
    field("split", split);
    field("num_outputs", num_outputs);
  }
};

enum class PadMode { kConstant, kReflect, kEdge, kWrap };

// A negative count removes elements.
template <class Size>
struct PadAxis {
  Size begin;
  Size end;
};

struct PadParam {
  enum Input { kData, kPads, kValue, kAxes };

  std::string mode = "constant";
  Integers pads;  // These two are inputs from version 11.
  float value = 0;

  void fields(Fields& field) {
    field("mode", mode);
    field("pads", pads);
    field("value", value);
  }

  PadMode pad_mode() const {
    return choice<PadMode>("mode", mode, {"constant", "reflect", "edge", "wrap"});
  }
};

// An entry for every axis of the input. `axes` may be empty.
template <class Size>
std::vector<PadAxis<Size>> resolve_pads(const std::vector<Size>& pads, const Integers& axes,
                                        int rank) {
  const std::vector<int> padded = axes_or_all(axes, rank);
  require(pads.size() == 2 * padded.size(), "pads has ", pads.size(), " entries, but needs ",
          2 * padded.size());

  std::vector<PadAxis<Size>> result(rank, {0, 0});
  for (size_t i = 0; i < padded.size(); ++i) {
    result[padded[i]] = {pads[i], pads[padded.size() + i]};
  }
  return result;
}

// The pads and the axes must be in host memory.
inline std::vector<PadAxis<int64_t>> resolve_pads(const PadParam& param, const Call& call) {
  return resolve_pads(input_or_field(call, PadParam::kPads, param.pads),
                      input_or_field(call, PadParam::kAxes), call.input(0).rank());
}

// For DepthToSpace and SpaceToDepth.
struct BlockParam {
  int64_t blocksize = 1;
  std::string mode = "DCR";

  void fields(Fields& field) {
    field.required("blocksize", blocksize);
    field("mode", mode);
  }

  // Whether the deep tensor's channels are [C, block, block] and not [block, block, C].
  bool channel_major() const { return choice("mode", mode, {"DCR", "CRD"}) == 1; }
};

struct TriluParam {
  bool upper = true;

  void fields(Fields& field) { field("upper", upper); }

  // Beyond the matrix's corners all diagonals are alike.
  static int64_t diagonal(const Call& call) {
    const Tensor x = call.input(0);
    const int64_t given = call.has_input(1) ? call.input(1).scalar<int64_t>() : 0;
    return clamp_size(given, -x.dim(-2), x.dim(-1));
  }
};

struct EyeLikeParam {
  std::optional<int64_t> dtype;
  int64_t k = 0;

  void fields(Fields& field) {
    field("dtype", dtype);
    field("k", k);
  }
};

struct ConstantOfShapeParam {
  TensorField value;  // Without it, a float32 zero.

  void fields(Fields& field) { field("value", value); }
};

}  // namespace mini_infer::onnx_ops
