#include "frontends/generation/batch.h"

#include <algorithm>
#include <bit>

#include "host/core/error.h"

namespace mini_infer::generation {
namespace {

// Enough rows for the products to run at full speed, and few enough for little memory and short
// pauses in the other sequences.
constexpr int64_t kChunk = 256;

// Models that change with a text's length do so at a power of two.
uint64_t length_class(size_t length) {
  return std::bit_ceil<uint64_t>(rounded_length(static_cast<int64_t>(length)));
}

}  // namespace

RunningBatch::RunningBatch(std::unique_ptr<Caches> caches, const DecoderGraphs& graphs,
                           bool has_encoder, int most_sequences)
    : caches_(std::move(caches)),
      traits_(graphs.later.traits),
      has_first_decoder_(graphs.first.has_value()),
      can_reuse_(!has_encoder && (traits_.reads_many_tokens || !has_first_decoder_)),
      most_sequences_(most_sequences) {}

// Whole chunks are to the bit what the sequence would compute itself. The rest was rounded in other
// ways, so only a conversation that goes on keeps it, and only if it need not repeat.
int64_t RunningBatch::reusable_part(const Slot& slot, const Sequence& sequence) const {
  if (!can_reuse_ || (traits_.depends_on_length &&
                      length_class(slot.tokens.size()) != length_class(sequence.tokens.size()))) {
    return 0;
  }

  // The last token is read in any case, for its logits.
  const std::span prompt(sequence.tokens.data(), sequence.tokens.size() - 1);
  const int64_t common = std::ranges::mismatch(slot.tokens, prompt).in1 - slot.tokens.begin();
  const bool goes_on = common > slot.prompt_size || common == std::ssize(slot.tokens);
  return goes_on && !sequence.options.seed
             ? common
             : std::min(common / kChunk * kChunk, slot.in_whole_chunks);
}

// A new slot is made only when all are taken, so the memory follows the largest batch.
void RunningBatch::join(Sequence& sequence) {
  if (running_.size() == slots_.size()) {
    slots_.emplace_back();
  }

  const auto merit = [&](const Slot& slot) {
    return std::pair(slot.is_taken ? -1 : reusable_part(slot, sequence), -std::ssize(slot.tokens));
  };
  const auto best = std::ranges::max_element(slots_, {}, merit);

  running_.push_back(&sequence);
  sequence.slot = static_cast<int>(best - slots_.begin());
  sequence.cached = reusable_part(*best, sequence);
  sequence.in_whole_chunks = std::min(sequence.cached / kChunk * kChunk, best->in_whole_chunks);
  *best = {.is_taken = true};
}

void RunningBatch::leave(const Sequence& sequence) {
  std::erase(running_, &sequence);
  slots_[sequence.slot] = {
      .tokens = {sequence.tokens.begin(), sequence.tokens.begin() + sequence.cached},
      .prompt_size = sequence.prompt_size,
      .in_whole_chunks = sequence.in_whole_chunks};
}

int64_t RunningBatch::chunk_of(const Sequence& sequence) const {
  if (has_first_decoder_ && sequence.cached == 0) {
    return sequence.unread();
  }
  return std::min(sequence.unread(), traits_.reads_many_tokens ? kChunk : 1);
}

// Prompts go first, so that a batch fills quickly, but the others get a token after each chunk.
std::vector<Sequence*> RunningBatch::choose_sequences() {
  Sequence* reading = nullptr;
  std::vector<Sequence*> writing;
  for (Sequence* sequence : running_) {
    if (sequence->new_tokens() > 0 && sequence->unread() == 1) {
      writing.push_back(sequence);
    } else if (reading == nullptr) {
      reading = sequence;
    }
  }

  if (reading != nullptr && (writing.empty() || read_since_step_ < kChunk)) {
    read_since_step_ += chunk_of(*reading);
    return {reading};
  }
  read_since_step_ = 0;
  return traits_.can_batch ? writing : std::vector{writing[steps_++ % writing.size()]};
}

std::vector<RunningBatch::Outcome> RunningBatch::take_turn(const Cancellation& is_cancelled) {
  if (running_.empty()) {
    return {};
  }
  const std::vector<Sequence*> sequences = choose_sequences();
  const Turn turn{sequences, chunk_of(*sequences.front()), is_cancelled};
  const Result<std::vector<int64_t>> chosen = capture([&] { return caches_->advance(turn); });
  if (chosen.status().code() == StatusCode::kCancelled) {
    chosen.status().check();
  }

  std::vector<Outcome> outcomes;
  for (size_t index = 0; index < sequences.size(); ++index) {
    Sequence& sequence = *sequences[index];
    if (!chosen.ok()) {
      sequence.forget_cache();
      outcomes.push_back({.sequence = &sequence, .failure = chosen.status()});
      continue;
    }

    if (turn.count == kChunk && sequence.in_whole_chunks == sequence.cached) {
      sequence.in_whole_chunks += kChunk;
    }
    sequence.cached += turn.count;
    if (sequence.unread() == 0) {
      outcomes.push_back(accept(sequence, chosen.value()[index]));
    }
  }

  for (const Outcome& outcome : outcomes) {
    if (outcome.finish || !outcome.failure.ok()) {
      leave(*outcome.sequence);
    }
  }
  return outcomes;
}

RunningBatch::Outcome RunningBatch::accept(Sequence& sequence, int64_t token) const {
  if (token < 0) {
    sequence.forget_cache();
    return {.sequence = &sequence,
            .failure = {StatusCode::kRuntime,
                        fmt::format("no token can follow the first {}: the logits are NaN or "
                                    "infinite, or all tokens are suppressed",
                                    sequence.tokens.size())}};
  }
  if (std::ranges::count(sequence.options.stop_tokens, token) > 0) {
    return {.sequence = &sequence, .finish = FinishReason::kStop};
  }

  sequence.tokens.push_back(token);
  sequence.draw_again();
  if (traits_.depends_on_length &&
      length_class(sequence.cached) != length_class(sequence.tokens.size())) {
    sequence.forget_cache();
  }

  const bool is_full = std::ssize(sequence.tokens) == sequence.most_tokens;
  return {&sequence, token, is_full ? std::optional(FinishReason::kLength) : std::nullopt};
}

}  // namespace mini_infer::generation
