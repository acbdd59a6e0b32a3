// What the host refuses to go beyond, so that a small file cannot take all the memory, the stack or
// the time. Each is far above what real models bring, and is stated in docs/limits.md.
#pragma once

#include <cstddef>
#include <cstdint>

namespace mini_infer::limits {

// Leaves room to pad and add sizes without another check.
inline constexpr int64_t kTensorBytes = int64_t{1} << 48;

// Of a size that varies. Exporters slice "to the end" with this number, which lets such a slice
// simplify away.
inline constexpr int64_t kOpenSize = INT32_MAX;

// Functions that each call the next twice would otherwise fill the memory.
inline constexpr size_t kNodes = 1'000'000;
inline constexpr size_t kInlinedBytes = size_t{256} << 20;

// Reading, planning and running all recurse through bodies.
inline constexpr int kBodyDepth = 30;
inline constexpr int kScopeDepth = 64;  // Function calls count too.
inline constexpr int kPlanDepth = 200;  // Each value of unknown rank counts too.

// Squaring a size over and over would otherwise take the planner forever.
inline constexpr size_t kExpressionTerms = 256;
inline constexpr size_t kExpressionDegree = 64;
inline constexpr int kExpressionDepth = 1000;

// YAML's aliases repeat a list or a map for a few bytes each.
inline constexpr size_t kConfigBytes = size_t{1} << 20;
inline constexpr size_t kConfigListItems = 256;
inline constexpr size_t kConfigMapEntries = 4096;
inline constexpr int kConfigMergeDepth = 16;

// Both keep a picture's bytes within the int that the resizer counts them in.
inline constexpr int64_t kImagePixels = int64_t{1} << 28;
inline constexpr int64_t kImageSide = 16384;  // After resizing.

// Each scan of a progressive JPEG passes over the whole picture, and may take only a few bytes.
inline constexpr int kJpegScans = 256;

inline constexpr int kThreads = 1024;

}  // namespace mini_infer::limits
