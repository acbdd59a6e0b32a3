// What a decoder's nodes say about how it may be run.
#pragma once

#include "frontends/generation/decoder_graph.h"

namespace mini_infer::generation {

// Sets has_buffers, depends_on_length and can_batch, given the names and the caches.
void find_traits(const Graph& graph, DecoderTraits& traits);

const TensorInfo* find_input(const Graph& graph, const std::string& name);

}  // namespace mini_infer::generation
