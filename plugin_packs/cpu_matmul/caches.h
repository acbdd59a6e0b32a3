// What the plugins that read a decoder's cache share.
#pragma once

#include "mini_infer/sdk.h"

namespace mini_infer::cpu {

inline const int32_t* checked_lengths(const sdk::Call& call, int input, int64_t most) {
  const auto* lengths = call.input(input).data<int32_t>();
  for (int64_t sequence = 0; sequence < call.input(input).size(); ++sequence) {
    sdk::require(0 <= lengths[sequence] && lengths[sequence] <= most, "sequence ", sequence,
                 " is said to have ", lengths[sequence], " entries, but can have 0 to ", most);
  }
  return lengths;
}

// One cache, before and after a run. Both may be the same memory.
template <class T>
class CacheUpdate {
 public:
  CacheUpdate(const sdk::Call& call, int past, int present)
      : past_(call.has_input(past) ? call.input(past).data<T>() : nullptr),
        past_room_(call.has_input(past) ? call.input(past).dim(2) : 0),
        present_(call.output(present).data<T>()),
        room_(call.output(present).dim(2)),
        size_(call.output(present).dim(3)) {}

  int64_t past_room() const { return past_room_; }

  // The elements that making room touches in each head.
  int64_t cost(int64_t count) const { return (past_ == present_ ? count : room_) * size_; }

  // Keeps so many entries of one head, and gives the place for the `count` that follow.
  T* make_room(int64_t head, int64_t kept, int64_t count) const {
    T* entries = present_ + head * room_ * size_;
    if (past_ != present_) {
      std::copy_n(past_ + head * past_room_ * size_, kept * size_, entries);
      std::fill(entries + (kept + count) * size_, entries + room_ * size_, T{});
    }
    return entries + kept * size_;
  }

 private:
  const T* past_;
  int64_t past_room_;
  T* present_;
  int64_t room_;
  int64_t size_;
};

inline constexpr int64_t kCacheElementsPerTask = 8192;

}  // namespace mini_infer::cpu
