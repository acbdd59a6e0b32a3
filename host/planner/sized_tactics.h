// The tactics that won at several sizes of one step.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace mini_infer {

// By the number of elements in the step's first result.
using SizedTactics = std::map<int64_t, std::string>;

// A tiling for one size can be many times too slow at another, so this is "" far from all of them.
const std::string& nearest_tactic(const SizedTactics& tactics, int64_t size);

}  // namespace mini_infer
