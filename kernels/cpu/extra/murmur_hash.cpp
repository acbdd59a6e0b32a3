#include "kernels/cpu/extra/murmur_hash.h"

#include <bit>

namespace mini_infer::cpu {

uint32_t murmur_hash3(std::string_view bytes, uint32_t seed) {
  const auto length = static_cast<uint32_t>(bytes.size());
  uint32_t hash = seed;

  while (!bytes.empty()) {
    uint32_t word = 0;
    const size_t taken = bytes.copy(reinterpret_cast<char*>(&word), sizeof(word));
    bytes.remove_prefix(taken);

    hash ^= std::rotl(word * 0xcc9e2d51, 15) * 0x1b873593;
    if (taken == sizeof(word)) {
      hash = std::rotl(hash, 13) * 5 + 0xe6546b64;
    }
  }

  hash ^= length;
  hash = (hash ^ hash >> 16) * 0x85ebca6b;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35;
  return hash ^ hash >> 16;
}

}  // namespace mini_infer::cpu
