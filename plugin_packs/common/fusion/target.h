// The fused operators are the same on every device. A pack registers one, with the rewrites that
// make it, under a domain of its own, and then writes only the plugin:
//
//   MINI_INFER_ON_LOAD fusion::register_fused_conv(fusion::kCpu);
//   REGISTER_PLUGIN(FusedConv, fusion::kCpu.domain, fusion::kFusedConv);
//
// A fusion grows one node at a time, and each step needs a plugin that accepts its result. So a
// plugin declines what it cannot do, and keeps the steps before it.
#pragma once

#include "mini_infer/sdk.h"

namespace mini_infer::fusion {

struct Target {
  const char* domain;
  const char* device;

  sdk::Operator op(const char* type) const { return {domain, type, 1}; }
};

inline constexpr Target kCpu{"mini_infer.cpu", "cpu"};
inline constexpr Target kCuda{"mini_infer.cuda", "cuda"};

// Attention claims its two products before they can become layers, and its cache first if it has
// one. Integer layers go before float ones, and layers claim a residual Add before a
// LayerNormalization can.
enum Phase : int32_t {
  kPhaseCaches = MI_PHASE_FUSE,
  kPhaseAttention = MI_PHASE_FUSE + 1,
  kPhaseIntegers = MI_PHASE_FUSE + 5,
  kPhaseEpilogue = MI_PHASE_FUSE + 10,
  kPhaseLeftovers = MI_PHASE_FUSE + 20,
  kPhaseRemainder = MI_PHASE_QUANTIZE + 10,  // For conversions that no quantised node absorbed.
};

using TargetRewrite = void (*)(const Target&, sdk::Node, sdk::Patch&);

inline void add_rewrite(const Target& target, Phase phase, const char* name, const char* domain,
                        const char* op_type, TargetRewrite rewrite) {
  sdk::add_rewrite(name, domain, op_type,
                   [=](sdk::Node node, sdk::Patch& patch) { rewrite(target, node, patch); })
      .phase(phase)
      .device(target.device);
}

}  // namespace mini_infer::fusion
