// The host's side of an mi_call: the tensors and services that one plugin is handed.
#pragma once

#include <forward_list>

#include "host/backends/device_backend.h"
#include "host/backends/thread_pool.h"
#include "host/core/string_pool.h"
#include "host/registry/weights.h"
#include "mini_infer/abi.h"

namespace mini_infer {

extern const mi_plugin_api kPluginApi;
extern const mi_slices_api kSlicesApi;
extern const mi_strings_api kStringsApi;
extern const mi_tactics_api kTacticsApi;
extern const mi_weights_api kWeightsApi;

struct AliasOffer {
  mi_alias kind;
  int input;
  int output;
  size_t offset;
};

// See mi_state_api.offer_growth.
struct GrowthOffer {
  int input;
  int output;
  int axis;
};

// What a plugin has said of itself in initialize.
struct PluginTraits {
  std::vector<GrowthOffer> growths;
  bool has_tactic_for_each_shape = false;
  std::vector<int> sliced_inputs;  // See mi_slices_api.offer_slices.
};

// Stands in for the thread pool, for a validator that chooses how a plugin's tasks take turns.
class TaskRunner {
 public:
  virtual ~TaskRunner() = default;
  virtual void run(int64_t task_count, ThreadPool::Task task, void* user) = 0;
};

struct Invocation : mi_call {
  // The ports are the inputs, then the outputs. They and the tactic must outlive it.
  // `device_stream` is null for a plugin on the CPU.
  Invocation(std::vector<const mi_tensor*> tensors, size_t inputs_among_them, ThreadPool& threads,
             Stream* stream_of_device, Precision arithmetic, const std::string& tactic_name);

  Invocation(Invocation&&) = default;

  // Plugins see it as const, since only the host's services may change it.
  static Invocation& of(const mi_call* call) {
    return *const_cast<Invocation*>(static_cast<const Invocation*>(call));
  }

  // A view that stays valid until `lent` is cleared.
  const mi_tensor* lend(const Tensor& tensor) {
    return lent.emplace_front(tensor, TensorView(tensor)).second.get();
  }

  std::vector<const mi_tensor*> ports;
  ThreadPool* pool;
  TaskRunner* task_runner = nullptr;
  Stream* device_stream;

  // What configure asked for.
  size_t workspace_bytes = 0;
  size_t state_bytes = 0;
  std::vector<AliasOffer> aliases;

  // Set where an output's size is left to the plugin.
  std::function<void(int output, const Shape& shape)> allocate_output;

  // Set during enqueue where the node has any: one for each port, null for a tensor.
  std::vector<Container*> containers;
  const MemoryBudget* budget = nullptr;

  // Set during initialize and configure.
  NodeWeights* weights = nullptr;

  // Set during initialize.
  PluginTraits* traits = nullptr;

  // The run's state, if it has one.
  struct LiveLength {
    int input;
    const int64_t* address;
  };
  std::vector<LiveLength> live_lengths;
  void* state_data = nullptr;
  bool can_reach_state = true;

  uint64_t* seed = nullptr;  // The context's.
  StringPool* strings = nullptr;
  std::forward_list<std::pair<Tensor, TensorView>> lent;
};

}  // namespace mini_infer

struct mi_tactic_list {
  std::vector<std::string> names;
};

struct mi_state_writer {
  std::string bytes;
};

// The registry's plugin.cpp reads a format; this only carries it there.
struct mi_format_list {
  std::function<void(const mi_format&)> add;
};
