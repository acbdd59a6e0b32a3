// The sequences that are running: which cache each gets, and whose turn it is.
#pragma once

#include "frontends/generation/caches.h"

namespace mini_infer::generation {

// One thread uses it at a time.
class RunningBatch {
 public:
  // What a turn has given one sequence.
  struct Outcome {
    Sequence* sequence;
    std::optional<int64_t> token;
    std::optional<FinishReason> finish;
    Status failure;
  };

  RunningBatch(std::unique_ptr<Caches> caches, const DecoderGraphs& graphs, bool has_encoder,
               int most_sequences);

  bool has_room() const { return std::ssize(running_) < most_sequences_; }

  // The sequence must stay where it is until it has left.
  void join(Sequence& sequence);
  void leave(const Sequence& sequence);

  // Reads a part of one prompt, or chooses a token for all that have read theirs. Those that
  // finish or fail have left. It throws only if it is cancelled, and has then changed nothing.
  std::vector<Outcome> take_turn(const Cancellation& is_cancelled);

 private:
  // While no sequence has it, this is what the last one has left in it.
  struct Slot {
    bool is_taken = false;
    std::vector<int64_t> tokens;
    int64_t prompt_size = 0;
    int64_t in_whole_chunks = 0;
  };

  int64_t reusable_part(const Slot& slot, const Sequence& sequence) const;
  int64_t chunk_of(const Sequence& sequence) const;
  std::vector<Sequence*> choose_sequences();
  Outcome accept(Sequence& sequence, int64_t token) const;

  std::unique_ptr<Caches> caches_;
  DecoderTraits traits_;
  bool has_first_decoder_;
  bool can_reuse_;
  int most_sequences_;

  std::vector<Sequence*> running_;  // In the order in which they joined.
  std::vector<Slot> slots_;
  int64_t read_since_step_ = 0;
  size_t steps_ = 0;
};

}  // namespace mini_infer::generation
