// Copies the entries of one sequence from one cache to another, on the device.
#pragma once

#include "frontends/generation/decoder_graph.h"
#include "mini_infer/backends/backend.h"

namespace mini_infer::generation {

// The entries of one row of [rows, heads, room, head size], from the position `first` on.
struct CacheRow {
  const Storage& storage;
  int64_t room = 0;
  int64_t row = 0;
  int64_t first = 0;
};

// It may only queue the copy: synchronize the back end afterwards.
void copy_entries(Backend& backend, const CacheTensor& cache, const CacheRow& to,
                  const CacheRow& from, int64_t count);

}  // namespace mini_infer::generation
