// The packed weights of a narrow product: each group's panels of words, every filter's scale, every
// filter's sum, and for kLimitedByteQuads each panel's excesses.
//
// Each segment of a window is rounded up to whole words, whose extra weights are zero. For the
// matrix unit a window is one segment, of whole steps.
#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/narrow/layer.h"
#include "kernels/cpu/packing.h"

namespace mini_infer::cpu {

// What was taken off a weight so that its pair's products cannot saturate.
struct Excess {
  uint16_t segment;
  uint16_t position;  // in the segment
  int16_t amount;
  uint16_t column;  // in the panel
};

class NarrowPacking {
 public:
  NarrowPacking(const ConvShape& shape, Encoding encoding);

  int64_t segment_words() const { return segment_words_; }
  int64_t depth() const { return depth_; }  // in words
  const PanelLayout& layout() const { return layout_; }

  int64_t bytes() const;
  void pack(const NarrowWeights& weights, std::byte* packed, const Parallel& parallel) const;

  // Whether adding the excesses one by one costs less than kInt16Pairs would.
  bool has_few_excesses(const NarrowWeights& weights, const Parallel& parallel) const;

  std::span<const uint32_t> words(const std::byte* packed) const {
    return {at<uint32_t>(packed, 0), static_cast<size_t>(scales_)};
  }
  const float* scales(const std::byte* packed) const { return at<float>(packed, scales_); }
  const int32_t* sums(const std::byte* packed) const { return at<int32_t>(packed, sums_); }
  std::span<const Excess> excesses(const std::byte* packed, int64_t group, int64_t panel) const;

 private:
  class PanelSource;

  template <typename T>
  static const T* at(const std::byte* packed, int64_t word) {
    return reinterpret_cast<const T*>(packed + word * kWordBytes);
  }

  template <typename T>
  static T* at(std::byte* packed, int64_t word) {
    return reinterpret_cast<T*>(packed + word * kWordBytes);
  }

  int64_t all_panels() const { return shape_.groups * layout_.panels(); }
  int64_t most_excesses() const;
  std::vector<int64_t> depth_order() const;
  std::vector<Excess> pack_panel(const PanelSource& source, std::byte* packed) const;

  ConvShape shape_;
  Encoding encoding_;
  int64_t filter_size_;
  int64_t segment_length_;
  int64_t segment_words_;
  int64_t depth_;
  PanelLayout layout_;

  // Where each part starts, in words.
  int64_t scales_;
  int64_t sums_;
  int64_t first_excesses_;
  int64_t excesses_;
};

}  // namespace mini_infer::cpu
