// A direct convolution that skips the padding. It pays where much of each window lies there, as
// with a wide dilation on a small image.
#pragma once

#include <array>
#include <vector>

#include "kernels/cpu/conv/convolution.h"
#include "kernels/cpu/packing.h"

namespace mini_infer::cpu {

// The output is cut into boxes, in each of which all windows have the same taps inside the image.
class ClippedWindows {
 public:
  // Their work, as a share of that of whole windows.
  static double share_of_work(const ConvShape& shape);
  static bool pay_for(const ConvShape& shape);

  explicit ClippedWindows(const ConvShape& shape);

  // The weights are packed as for the direct algorithm.
  void run(const ConvOperands& operands, const Parallel& parallel) const;

 private:
  // Outputs along one axis, and the taps that they all have.
  struct Span {
    Range outputs;
    Range taps;
  };

  // Some pixels of a box, counted over the whole batch.
  struct Block {
    std::array<Span, 3> box;
    Range pixels;
  };

  static std::vector<Span> spans_of(const WindowAxis& axis);

  void run_block(const ConvOperands& operands, const Block& block, int64_t group,
                 int64_t panel) const;
  void add_taps(Strip strip, const Block& block, const float* weights, int64_t panel) const;

  ConvShape shape_;
  int64_t group_inputs_;
  int64_t group_outputs_;
  PanelLayout layout_;
  std::vector<Block> blocks_;
};

}  // namespace mini_infer::cpu
