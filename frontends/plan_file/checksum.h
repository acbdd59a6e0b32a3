/* XXH3, in a file of its own so that it alone is compiled for speed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mi_checksum {
  uint64_t low;
  uint64_t high;
} mi_checksum;

mi_checksum mi_checksum_of(const void* data, size_t bytes);

#ifdef __cplusplus
}
#endif
