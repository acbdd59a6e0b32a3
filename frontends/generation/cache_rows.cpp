#include "frontends/generation/cache_rows.h"

#include <cstring>

namespace mini_infer::generation {

void copy_entries(Backend& backend, const CacheTensor& cache, const CacheRow& to,
                  const CacheRow& from, int64_t count) {
  const size_t bytes = count * cache.entry_bytes();
  for (int64_t head = 0; head < cache.heads && count > 0; ++head) {
    const auto start_of = [&](const CacheRow& place) {
      const int64_t entry = (place.row * cache.heads + head) * place.room + place.first;
      return static_cast<std::byte*>(place.storage.data()) + entry * cache.entry_bytes();
    };

    // A cache is in host memory also where its step has fallen back to the CPU.
    if (to.storage.device().is_cpu()) {
      std::memcpy(start_of(to), start_of(from), bytes);
    } else {
      backend.memcpy(start_of(to), start_of(from), bytes, CopyDirection::kDeviceToDevice).check();
    }
  }
}

}  // namespace mini_infer::generation
