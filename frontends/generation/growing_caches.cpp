// For a decoder that returns its past with the new entries after it. Each slot has a State, in
// which the caches grow in place. Sequences that run together share one, padded on the left, and
// it is put together again whenever one joins or leaves.
#include <algorithm>
#include <cstring>

#include "frontends/generation/caches.h"
#include "host/core/error.h"

namespace mini_infer::generation {
namespace {

// The entries of one row of a cache in host memory, from the position `first` on.
struct Entries {
  const Tensor& tensor;
  int64_t row = 0;
  int64_t first = 0;

  std::byte* of_head(const CacheTensor& cache, int64_t head) const {
    const int64_t entry = (row * cache.heads + head) * tensor.shape()[2] + first;
    return static_cast<std::byte*>(tensor.data()) + entry * cache.entry_bytes();
  }
};

void copy_entries(const CacheTensor& cache, const Entries& to, const Entries& from, int64_t count) {
  for (int64_t head = 0; head < cache.heads; ++head) {
    std::copy_n(from.of_head(cache, head), count * cache.entry_bytes(), to.of_head(cache, head));
  }
}

Tensor extract(const CacheTensor& cache, const Entries& from, int64_t count) {
  const Tensor part = Tensor::create(cache.dtype, cache.shape(1, count)).value();
  copy_entries(cache, {part}, from, count);
  return part;
}

EngineConfig carrying_caches(EngineConfig config, const DecoderTraits& traits) {
  for (const CacheTensor& cache : traits.caches) {
    config.state[cache.present] = cache.past;
  }
  return config;
}

class GrowingCaches : public Caches {
 public:
  GrowingCaches(const DecoderGraphs& graphs, Encoder* encoder, const EngineConfig& config,
                const PluginRegistry& registry)
      : decoder_(graphs.later, carrying_caches(config, graphs.later.traits), registry),
        encoder_(encoder),
        batch_{decoder_.plan().create_state()} {
    if (graphs.first) {
      first_decoder_.emplace(*graphs.first, config, registry);
    }
  }

  std::vector<int64_t> advance(const Turn& turn) override {
    return turn.sequences.size() == 1 ? advance_alone(turn) : advance_together(turn);
  }

 private:
  struct Slot {
    State state;  // Empty while the slot is in the batch.
    int64_t length = 0;
    std::map<std::string, Tensor> encoded;  // The inputs that come from the encoder.
  };

  struct Batch {
    State state;
    std::vector<int> slots;
  };

  const std::vector<CacheTensor>& caches() const { return decoder_.traits().caches; }

  Slot& slot_of(const Sequence& sequence) {
    while (std::ssize(slots_) <= sequence.slot) {
      slots_.push_back({decoder_.plan().create_state()});
    }
    return slots_[sequence.slot];
  }

  std::vector<int64_t> advance_alone(const Turn& turn) {
    const Sequence& sequence = *turn.sequences.front();
    if (std::ranges::count(batch_.slots, sequence.slot) > 0) {
      dissolve_batch();
    }
    Slot& slot = slot_of(sequence);
    truncate(slot, sequence.cached);

    if (sequence.cached == 0 && encoder_ != nullptr) {
      slot.encoded = {
          {"encoder_hidden_states", encoder_->encode(sequence.encoder_input, turn.is_cancelled)}};
    }

    const bool is_first = sequence.cached == 0 && first_decoder_;
    Decoder& decoder = is_first ? *first_decoder_ : decoder_;
    feed_encoded(slot, decoder);
    std::vector<int64_t> chosen =
        decoder.choose(turn, sequence.cached + turn.count, is_first ? nullptr : &slot.state);
    decoder.context().reset_inputs();
    if (is_first) {
      take_first_caches(slot);
    }
    slot.length += turn.count;
    return chosen;
  }

  static void feed_encoded(const Slot& slot, Decoder& decoder) {
    for (const auto& [name, tensor] : slot.encoded) {
      decoder.feed(name, tensor);
    }
    if (const auto states = slot.encoded.find("encoder_hidden_states");
        states != slot.encoded.end()) {
      decoder.feed_integers("encoder_attention_mask", {1, states->second.shape().at(1)},
                            [](int64_t, int64_t) { return 1; });
    }
  }

  void take_first_caches(Slot& slot) {
    const ExecutionContext& results = first_decoder_->context();
    for (const CacheTensor& cache : caches()) {
      slot.state.set(cache.past, results.output(cache.present).value()).check();
    }
    for (const CacheTensor& cache : decoder_.traits().encoder_caches) {
      slot.encoded[cache.past] = results.output(cache.present).value();
    }
  }

  void truncate(Slot& slot, int64_t length) {
    if (length == 0) {
      slot.state.reset().check();
    } else if (length < slot.length) {
      for (const CacheTensor& cache : caches()) {
        const Tensor whole = slot.state.get(cache.past).value();
        slot.state.set(cache.past, extract(cache, {whole}, length)).check();
      }
    }
    slot.length = length;
  }

  std::vector<int64_t> advance_together(const Turn& turn) {
    std::vector<int> slots;
    int64_t longest = 0;
    bool is_up_to_date = true;
    for (const Sequence* sequence : turn.sequences) {
      slots.push_back(sequence->slot);
      longest = std::max(longest, sequence->cached);
      is_up_to_date = is_up_to_date && slot_of(*sequence).length == sequence->cached;
    }
    if (slots != batch_.slots || !is_up_to_date) {
      dissolve_batch();
      assemble_batch(turn.sequences, longest);
    }

    std::vector<int64_t> chosen = decoder_.choose(turn, longest + 1, &batch_.state);
    for (const int slot : slots) {
      ++slots_[slot].length;
    }
    return chosen;
  }

  void assemble_batch(Sequences sequences, int64_t longest) {
    for (const CacheTensor& cache : caches()) {
      const Tensor padded =
          Tensor::create(cache.dtype, cache.shape(std::ssize(sequences), longest)).value();
      std::fill_n(static_cast<std::byte*>(padded.data()), padded.bytes(), std::byte{0});

      for (int64_t row = 0; row < std::ssize(sequences); ++row) {
        const int64_t length = sequences[row]->cached;
        const Tensor own = slot_of(*sequences[row]).state.get(cache.past).value();
        copy_entries(cache, {padded, row, longest - length}, {own}, length);
      }
      batch_.state.set(cache.past, padded).check();
    }

    for (const Sequence* sequence : sequences) {
      batch_.slots.push_back(sequence->slot);
      slot_of(*sequence).state.reset().check();
      slot_of(*sequence).length = sequence->cached;
    }
  }

  void dissolve_batch() {
    if (batch_.slots.empty()) {
      return;
    }

    for (const CacheTensor& cache : caches()) {
      const Tensor padded = batch_.state.get(cache.past).value();
      for (int64_t row = 0; row < std::ssize(batch_.slots); ++row) {
        Slot& slot = slots_[batch_.slots[row]];
        const Entries own{padded, row, padded.shape()[2] - slot.length};
        slot.state.set(cache.past, extract(cache, own, slot.length)).check();
      }
    }
    batch_.slots.clear();
    batch_.state.reset().check();
  }

  Decoder decoder_;
  std::optional<Decoder> first_decoder_;
  Encoder* encoder_;
  std::vector<Slot> slots_;
  Batch batch_;
};

}  // namespace

std::unique_ptr<Caches> make_growing_caches(const DecoderGraphs& graphs, Encoder* encoder,
                                            const EngineConfig& config,
                                            const PluginRegistry& registry) {
  return std::make_unique<GrowingCaches>(graphs, encoder, config, registry);
}

}  // namespace mini_infer::generation
