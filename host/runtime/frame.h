// One program's state in one context: its plugins, and what a run knows between its segments.
#pragma once

#include "host/runtime/context_resources.h"

namespace mini_infer {

class Frame {
 public:
  static constexpr int64_t kUnbound = -1;

  Frame(const Program& its_program, ContextResources& its_resources);

  const Program& program;
  ContextResources& resources;

  // The value of each of the program's symbols in this run.
  std::vector<int64_t> symbols;

  Evaluator evaluator() const {
    return {*program.dims, [this](int symbol) { return symbols[symbol]; }};
  }

  const Plugin& plugin(int step) const { return *plugins_[step]; }
  Invocation invocation(int step, std::vector<const mi_tensor*> ports);

  // The segments take turns in these two.
  Buffer& arena(bool on_device) { return arenas_[on_device ? 1 : 0]; }

  // For an input that had to be copied, or an activation that outlives its segment.
  Buffer& buffer(int slot) { return buffers_[slot]; }

  // Forgets the last run's symbols and values.
  void reset();

  void hold(int slot, Storage storage);
  const Storage& held(int slot) const { return held_[slot]; }

  // For sequences, optionals and tensors of a late rank.
  void box(int slot, Datum value) { boxed_[slot] = std::move(value); }
  Datum& boxed(int slot) { return boxed_.at(slot); }

  // Any slot that can be read between two segments. For a Datum, its layout must be linear.
  Storage storage_of(int slot, Evaluator& evaluate);
  Datum datum_of(int slot, Evaluator& evaluate);

 private:
  std::vector<std::optional<Plugin>> plugins_;
  std::array<Buffer, 2> arenas_;
  std::map<int, Buffer> buffers_;

  std::vector<Storage> held_;
  std::vector<int> held_slots_;
  std::map<int, Datum> boxed_;
};

}  // namespace mini_infer
