#include "frontends/plan_file/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

mi_checksum mi_checksum_of(const void* data, size_t bytes) {
  const XXH128_hash_t hash = XXH3_128bits(data, bytes);
  return (mi_checksum){hash.low64, hash.high64};
}
