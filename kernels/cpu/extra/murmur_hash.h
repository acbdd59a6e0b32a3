#pragma once

#include <cstdint>
#include <string_view>

namespace mini_infer::cpu {

// Austin Appleby's MurmurHash3, in its form x86_32.
uint32_t murmur_hash3(std::string_view bytes, uint32_t seed);

}  // namespace mini_infer::cpu
