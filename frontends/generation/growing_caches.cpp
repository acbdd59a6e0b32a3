// For a decoder that returns its past with the new entries after it. Its caches grow in a State.
// Sequences that run together share one, padded on the left, and get a new one whenever one of
// them joins or leaves.
#include <algorithm>
#include <cstring>
#include <deque>

#include "frontends/generation/cache_rows.h"
#include "frontends/generation/caches.h"
#include "host/runtime/state_data.h"

namespace mini_infer::generation {
namespace {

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
        encoder_(encoder) {
    if (graphs.first) {
      first_decoder_.emplace(*graphs.first, config, registry);
    }
  }

  std::vector<int64_t> advance(const Turn& turn) override {
    return turn.sequences.size() == 1 ? advance_alone(turn) : advance_together(turn);
  }

 private:
  // All its rows end at the same place.
  struct Rows {
    State state;
    int64_t count = 1;
    int64_t length = 0;
  };

  struct Slot {
    std::shared_ptr<Rows> rows;  // Where its entries are, if it has had any.
    int64_t row = 0;
    int64_t first = 0;
    std::map<std::string, Tensor> encoded;  // The inputs that come from the encoder.
  };

  struct Member {
    Slot* slot;
    int64_t length;
  };

  const std::vector<CacheTensor>& caches() const { return decoder_.traits().caches; }

  Slot& slot_of(const Sequence& sequence) {
    slots_.resize(std::max<size_t>(slots_.size(), sequence.slot + 1));
    return slots_[sequence.slot];
  }

  std::vector<int64_t> advance_alone(const Turn& turn) {
    const Sequence& sequence = *turn.sequences.front();
    Slot& slot = slot_of(sequence);
    if (!is_ready(turn.sequences) && !shorten_in_place(slot, sequence.cached)) {
      gather({{&slot, sequence.cached}});
    }

    if (sequence.cached == 0 && encoder_ != nullptr) {
      slot.encoded = {
          {"encoder_hidden_states", encoder_->encode(sequence.encoder_input, turn.is_cancelled)}};
    }

    const bool is_first = sequence.cached == 0 && first_decoder_;
    Decoder& decoder = is_first ? *first_decoder_ : decoder_;
    feed_encoded(slot, decoder);
    std::vector<int64_t> chosen =
        decoder.choose(turn, sequence.cached + turn.count, is_first ? nullptr : &slot.rows->state);
    decoder.context().reset_inputs();  // Or it would keep the encoder's results alive.
    if (is_first) {
      take_first_caches(slot);
    }
    slot.rows->length += turn.count;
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
      slot.rows->state.set(cache.past, results.output(cache.present).value()).check();
    }
    for (const CacheTensor& cache : decoder_.traits().encoder_caches) {
      slot.encoded[cache.past] = results.output(cache.present).value();
    }
  }

  std::vector<int64_t> advance_together(const Turn& turn) {
    if (!is_ready(turn.sequences)) {
      regroup(turn.sequences);
    }
    Rows& rows = *slot_of(*turn.sequences.front()).rows;
    std::vector<int64_t> chosen = decoder_.choose(turn, rows.length + 1, &rows.state);
    ++rows.length;
    return chosen;
  }

  // Whether they are the rows of one state, in this order, and it has just what they have cached.
  bool is_ready(Sequences sequences) {
    const std::shared_ptr<Rows> rows = slot_of(*sequences.front()).rows;
    for (int64_t row = 0; row < std::ssize(sequences); ++row) {
      const Slot& slot = slot_of(*sequences[row]);
      if (!rows || slot.rows != rows || slot.row != row ||
          slot.first + sequences[row]->cached != rows->length) {
        return false;
      }
    }
    return rows->count == std::ssize(sequences);
  }

  // The memory stays where it is, so the device's recordings still serve.
  bool shorten_in_place(const Slot& slot, int64_t length) {
    const auto has_room = [&](const CacheTensor& cache) {
      return entry_of(*slot.rows, cache).capacity > 0;
    };
    if (!slot.rows || slot.rows->count != 1 || !std::ranges::all_of(caches(), has_room)) {
      return false;
    }

    for (const CacheTensor& cache : caches()) {
      Tensor& tensor = entry_of(*slot.rows, cache).tensor;
      tensor = Tensor::create(cache.dtype, cache.shape(1, length), tensor.storage()).value();
    }
    slot.rows->length = length;
    return true;
  }

  // Those that are left out get their own states, so that the old one can go.
  void regroup(Sequences sequences) {
    std::vector<Member> members;
    for (const Sequence* sequence : sequences) {
      members.push_back({&slot_of(*sequence), sequence->cached});
    }

    for (Slot& slot : slots_) {
      if (slot.rows && slot.rows->count > 1 &&
          std::ranges::count(members, &slot, &Member::slot) == 0) {
        gather({{&slot, slot.rows->length - slot.first}});
      }
    }
    gather(members);
  }

  // Moves so many entries of each to a new state. If that fails, all are where they were.
  void gather(const std::vector<Member>& members) {
    const auto rows =
        std::make_shared<Rows>(Rows{decoder_.plan().create_state(), std::ssize(members),
                                    std::ranges::max(members, {}, &Member::length).length});
    Backend& backend = *decoder_.plan().backend();

    for (const CacheTensor& cache : caches()) {
      const StateData::Entry& entry =
          StateData::of(rows->state).renew(cache.past, cache.shape(rows->count, rows->length));
      if (rows->count > 1) {
        fill_with_zeros(backend, entry.tensor.storage());
      }
      for (int64_t row = 0; row < rows->count; ++row) {
        const auto [slot, length] = members[row];
        if (length > 0) {
          copy_entries(backend, cache, row_of(entry, row, rows->length - length),
                       row_of(entry_of(*slot->rows, cache), slot->row, slot->first), length);
        }
      }
    }
    backend.synchronize().check();

    for (int64_t row = 0; row < rows->count; ++row) {
      Slot& slot = *members[row].slot;
      slot.rows = rows;
      slot.row = row;
      slot.first = rows->length - members[row].length;
    }
  }

  static StateData::Entry& entry_of(const Rows& rows, const CacheTensor& cache) {
    return StateData::of(rows.state).entry(cache.past);
  }

  static CacheRow row_of(const StateData::Entry& entry, int64_t row, int64_t first) {
    const int64_t room = entry.capacity > 0 ? entry.capacity : entry.tensor.shape()[2];
    return {entry.tensor.storage(), room, row, first};
  }

  // A masked entry has no weight, but must still be finite.
  static void fill_with_zeros(Backend& backend, const Storage& storage) {
    if (storage.device().is_cpu()) {
      std::memset(storage.data(), 0, storage.bytes());
    } else {
      backend.memset(storage.data(), 0, storage.bytes()).check();
    }
  }

  Decoder decoder_;
  std::optional<Decoder> first_decoder_;
  Encoder* encoder_;
  std::deque<Slot> slots_;  // They stay where they are.
};

}  // namespace

std::unique_ptr<Caches> make_growing_caches(const DecoderGraphs& graphs, Encoder* encoder,
                                            const EngineConfig& config,
                                            const PluginRegistry& registry) {
  return std::make_unique<GrowingCaches>(graphs, encoder, config, registry);
}

}  // namespace mini_infer::generation
