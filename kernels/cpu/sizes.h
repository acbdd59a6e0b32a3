#pragma once

#include <cstdint>

namespace mini_infer::cpu {

inline constexpr int64_t kCacheLineBytes = 64;
inline constexpr int64_t kFloatsPerCacheLine = kCacheLineBytes / sizeof(float);

constexpr int64_t divide_up(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return divide_up(value, multiple) * multiple;
}

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// One of `parts` nearly equal parts of [0, count).
constexpr Range part_of(int64_t count, int64_t parts, int64_t part) {
  return {count * part / parts, count * (part + 1) / parts};
}

}  // namespace mini_infer::cpu
