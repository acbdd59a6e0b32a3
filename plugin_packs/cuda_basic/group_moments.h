// GroupMoments(X [N, C, ...], scale [C]) -> mean, gain
//
// Both are float32, and [N, C, 1, ...]. (X - mean) * gain is X's group norm, times the scale.
#pragma once

namespace mini_infer::cuda_packs {

inline constexpr const char* kGroupMoments = "GroupMoments";

}  // namespace mini_infer::cuda_packs
