// A model's decoders, with the keys and values of the sequences that they run.
#pragma once

#include "frontends/generation/decoder.h"
#include "frontends/generation/encoder.h"

namespace mini_infer::generation {

class Caches {
 public:
  virtual ~Caches() = default;

  // Runs the turn, as Decoder::choose does. If it fails, each slot still holds what it was said to.
  // Only a single sequence may read several tokens, or have none cached.
  virtual std::vector<int64_t> advance(const Turn& turn) = 0;
};

// For a decoder that has buffers: see DecoderTraits.
std::unique_ptr<Caches> make_buffer_caches(const DecoderGraph& graph, const EngineConfig& config,
                                           const PluginRegistry& registry);

// For any other. The encoder may be null, and otherwise outlives the caches.
std::unique_ptr<Caches> make_growing_caches(const DecoderGraphs& graphs, Encoder* encoder,
                                            const EngineConfig& config,
                                            const PluginRegistry& registry);

}  // namespace mini_infer::generation
