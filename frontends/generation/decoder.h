#pragma once

#include "frontends/generation/decoder_graph.h"
#include "frontends/generation/planned_graph.h"
#include "frontends/generation/sequence.h"

namespace mini_infer::generation {

// Sizes that grow with a text are rounded up to this, so that most steps repeat the last's shapes.
inline constexpr int64_t kLengthStep = 256;

inline int64_t rounded_length(int64_t length) {
  return (length + kLengthStep - 1) / kLengthStep * kLengthStep;
}

// One run of a decoder: each sequence reads so many more of its tokens.
struct Turn {
  Sequences sequences;
  int64_t count = 1;
  const Cancellation& is_cancelled;
};

// Feeds a decoder all but its caches.
class Decoder : public PlannedGraph {
 public:
  Decoder(const DecoderGraph& graph, const EngineConfig& config, const PluginRegistry& registry);

  const DecoderTraits& traits() const { return traits_; }

  // Gives the token that each sequence would choose next, or -1 where the logits allow none.
  // Rows that are shorter than the mask are padded: on the right in buffers, else on the left.
  std::vector<int64_t> choose(const Turn& turn, int64_t mask_width, State* state = nullptr);

 private:
  void feed_tokens(const Turn& turn, int64_t mask_width);
  void feed_sampling(Sequences sequences);
  void feed_lists(const std::string& name, const std::vector<std::span<const int64_t>>& lists);

  DecoderTraits traits_;
  Tensor chosen_;
};

}  // namespace mini_infer::generation
