// DFT and STFT, and the tables that spectrograms use. A tensor's last axis holds a real part and,
// where it has two, an imaginary one.
#pragma once

#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {

struct DftParam {
  enum Input { kSignal, kLength, kAxis };

  std::optional<int64_t> axis;  // Input 2 from version 20.
  bool inverse = false;
  bool onesided = false;

  void fields(Fields& field) {
    field("axis", axis);
    field("inverse", inverse);
    field("onesided", onesided);
  }

  // From half a spectrum to a real signal.
  bool unfolds() const { return inverse && onesided; }
};

// The axis of a DFT that has no input for it.
inline int64_t default_dft_axis(Node node) {
  return node.param<DftParam>().axis.value_or(node.version() < 20 ? 1 : -2);
}

struct StftParam {
  enum Input { kSignal, kStep, kWindow, kLength };

  bool onesided = true;

  void fields(Fields& field) { field("onesided", onesided); }
};

struct TableParam {
  int64_t output_datatype = MI_FLOAT32;

  void fields(Fields& field) { field("output_datatype", output_datatype); }
};

struct CosineWindowParam : TableParam {
  bool periodic = true;
  float alpha = 0.54F;  // These two are Hamming's, from version 29.
  float beta = 0.46F;

  void fields(Fields& field) {
    TableParam::fields(field);
    field("periodic", periodic);
    field("alpha", alpha);
    field("beta", beta);
  }
};

struct MelWeightParam : TableParam {
  enum Input { kFilters, kDftLength, kSampleRate, kLowest, kHighest };
};

}  // namespace mini_infer::onnx_ops
