// What a State holds, and who may use it.
#pragma once

#include <atomic>

#include "host/runtime/context_resources.h"
#include "host/runtime/state_pairs.h"
#include "mini_infer/runtime/state.h"

namespace mini_infer {

class StateData {
 public:
  // One for each pair.
  struct Entry {
    Tensor tensor;  // None before the first run. Its storage may be larger.

    // If not 0, the storage is laid out for this size along the growing axis, and the tensor's
    // shape says how much of that is in use.
    int64_t capacity = 0;

    // A run writes here, so that a failure leaves the tensor as it was. Then the two change places.
    Storage spare;
  };

  // The sole right to use it.
  using Claim = std::unique_ptr<StateData, void (*)(StateData*)>;

  StateData(std::shared_ptr<const Program> its_program,
            std::shared_ptr<const StatePairs> its_pairs);

  static StateData& of(const State& state) { return *state.data_; }

  // Fails if it is in use.
  Claim claim();

  // After a failure that has spoiled it, fails until reset.
  void require_usable() const;
  void spoil(const std::string& cause) { spoiled_by_ = cause; }
  void reset();

  void copy_from(const StateData& other);
  Tensor read(std::string_view name) const;
  void write(std::string_view name, const Tensor& tensor);

  Entry& entry(std::string_view name) { return entries[place_of(name)]; }

  // Gives that tensor new memory and this shape, with room to spare if it grows in place.
  Entry& renew(std::string_view name, const Shape& shape);

  // On the side where the pair's output is computed.
  Storage allocate(const StatePair& pair, size_t bytes) const;

  // What that step's plugin keeps. The first call makes it.
  void* plugin_data(const Step& step, size_t bytes, ContextResources& resources);

  const std::shared_ptr<const Program> program;
  const std::shared_ptr<const StatePairs> pairs;
  std::vector<Entry> entries;

  // Plugins write their data in place, so a run that has handed it out cannot be undone.
  bool has_lent_plugin_data = false;

 private:
  size_t place_of(std::string_view name) const;
  Storage allocate(size_t bytes, bool on_device) const;
  void copy_now(const Storage& destination, const Storage& source, size_t bytes) const;
  Storage duplicate(const Storage& storage) const;

  std::map<const Step*, Storage> plugin_data_;
  std::optional<std::string> spoiled_by_;
  std::atomic<bool> is_claimed_ = false;
};

// A state's tensor starts with these sizes where its own have their names, and otherwise with 0.
using NamedSizes = std::map<std::string, int64_t>;
Shape first_shape(const TensorInfo& input, const NamedSizes& settled);

// The room for a tensor that grows in place.
int64_t capacity_for(int64_t length);

// A tensor that grows along one axis is this many rows, each of which grows at its end.
struct GrowingRows {
  GrowingRows(const Tensor& tensor, int axis);

  size_t count = 1;
  size_t entry_bytes = 0;
  size_t used_bytes = 0;  // Of each row.
};

}  // namespace mini_infer
