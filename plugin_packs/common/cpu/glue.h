// What joins the SDK to the CPU kernels, which know nothing of it.
#pragma once

#include <string>
#include <vector>

#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/parallel.h"
#include "mini_infer/sdk.h"

namespace mini_infer::cpu {

// The host's threads. The handle is valid as long as the call.
inline Parallel parallel_of(const sdk::Call& call) {
  const auto parallel_for = [](void* pool, int64_t tasks, Parallel::Task task, void* user) {
    sdk::Call(static_cast<const mi_call*>(pool))
        .parallel_for(tasks, [=](int64_t index, int32_t worker) { task(user, index, worker); });
  };
  return {const_cast<mi_call*>(call.raw()), parallel_for, call.thread_count()};
}

inline const float* optional_floats(const sdk::Call& call, int input) {
  return call.has_input(input) ? call.input(input).data<float>() : nullptr;
}

// Packs a constant input, once for all its readers: fill(const float* original, float* packed).
// `packing` names all that the result depends on, except the instruction set.
template <class Fill>
const float* pack_floats(const sdk::Setup& setup, int input, const std::string& packing,
                         int64_t count, Fill fill) {
  const std::string name = sdk::concat(packing, ".", name_of(active_instruction_set()));
  return setup.pack<float>(input, name, count, [&](float* packed) {
    const sdk::Tensor original = setup.original(input);
    if (original.dtype() == sdk::DataType::kFloat32) {
      fill(original.data<float>(), packed);
    } else {
      fill(original.to_vector<float>().data(), packed);
    }
  });
}

}  // namespace mini_infer::cpu
