// What a plugin is handed: its tensors, and the host's services. Call allocates nothing.
#pragma once

#include <atomic>
#include <exception>

#include "mini_infer/sdk/tensor.h"

namespace mini_infer::sdk {

// What enqueue is handed. It is valid until that returns.
class Call {
 public:
  explicit Call(const mi_call* call) : call_(call) {}

  const mi_call* raw() const { return call_; }

  int input_count() const { return call_->input_count; }
  int output_count() const { return call_->output_count; }
  bool has_input(int index) const { return present(call_->inputs, input_count(), index); }
  bool has_output(int index) const { return present(call_->outputs, output_count(), index); }

  Tensor input(int index) const {
    require(has_input(index), "the node has no input ", index);
    return Tensor(call_->inputs[index]);
  }

  OutputTensor output(int index = 0) const {
    require(has_output(index), "the node has no output ", index);
    return OutputTensor(call_->outputs[index]);
  }

  // For an output whose size the data decides.
  OutputTensor allocate_output(int index, const std::vector<int64_t>& dims) const {
    detail::check(
        api().allocate_output(call_, index, static_cast<int32_t>(dims.size()), dims.data()));
    return output(index);
  }

  template <class T = void>
  T* workspace() const {
    return static_cast<T*>(call_->workspace);
  }

  // Empty if none was timed.
  std::string_view tactic() const { return call_->tactic; }
  Precision precision() const { return static_cast<Precision>(call_->precision); }
  int thread_count() const { return call_->thread_count; }

  // New at each call, and decided by the config's seed if it has one.
  uint64_t random_seed() const { return api().random_seed(call_); }

  // Calls task(index, worker) for each index on the host's threads. Rethrows the first exception.
  template <class Task>
  void parallel_for(int64_t task_count, const Task& task) const {
    struct Job {
      const Task& task;
      std::atomic<bool> failed{false};
      std::exception_ptr error{};
    } job{task};

    const auto run = [](void* user, int64_t index, int32_t worker) {
      Job& shared = *static_cast<Job*>(user);
      try {
        shared.task(index, worker);
      } catch (...) {
        if (!shared.failed.exchange(true)) {
          shared.error = std::current_exception();
        }
      }
    };
    api().parallel_for(call_, task_count, run, &job);

    if (job.error) {
      std::rethrow_exception(job.error);
    }
  }

  // One of the back end's own handles.
  void* handle(const char* name, int major_version) const {
    void* handle = nullptr;
    detail::check(api().get_handle(call_, name, major_version, &handle));
    return handle;
  }

 protected:
  static const mi_plugin_api& api() { return *detail::host->plugin; }

 private:
  static bool present(const mi_tensor* const* tensors, int count, int index) {
    return 0 <= index && index < count && tensors[index] != nullptr;
  }

  const mi_call* call_;
};

// What initialize and configure are handed. The tensors have shapes, but mostly no data yet.
class Setup : public Call {
 public:
  using Call::Call;

  // These four are for configure. See mi_alias for what each offer promises.
  void reserve_workspace(size_t bytes) const {
    detail::check(api().reserve_workspace(raw(), bytes));
  }
  void offer_view(int input = 0) const { alias(MI_ALIAS_VIEW, input, 0, 0); }
  void offer_in_place(int input = 0, int output = 0) const {
    alias(MI_ALIAS_IN_PLACE, input, output, 0);
  }
  void offer_part(int input, size_t byte_offset) const {
    alias(MI_ALIAS_PART, input, 0, byte_offset);
  }

  // In initialize, for a plan that is read from a file: what the plugin's serialize returned.
  std::string_view saved_state() const {
    return {static_cast<const char*>(raw()->saved_state), raw()->saved_state_bytes};
  }

  // A constant input as the model holds it: its own type, linear, in host memory.
  Tensor original(int input) const {
    const mi_tensor* tensor = nullptr;
    detail::check(weights().original(raw(), input, &tensor));
    return Tensor(tensor);
  }

  // Returns `count` elements on the plugin's device. fill(T*) writes them to host memory, unless
  // this input (or MI_WHOLE_NODE) was already packed under this name.
  template <class T, class Fill>
  const T* pack(int input, const std::string& packing, size_t count, Fill fill) const {
    const auto run = [](void* user, void* destination) {
      return detail::guarded([&] { (*static_cast<Fill*>(user))(static_cast<T*>(destination)); });
    };
    const void* packed = nullptr;
    detail::check(
        weights().pack(raw(), input, packing.c_str(), count * sizeof(T), run, &fill, &packed));
    return static_cast<const T*>(packed);
  }

 private:
  static const mi_weights_api& weights() {
    return detail::extension<mi_weights_api>(MI_EXT_WEIGHTS, MI_EXT_WEIGHTS_VERSION);
  }

  void alias(mi_alias kind, int input, int output, size_t offset) const {
    detail::check(api().declare_alias(raw(), kind, input, output, offset));
  }
};

}  // namespace mini_infer::sdk
