#include "kernels/cuda/device/traits.h"

#include <map>
#include <mutex>

#include "kernels/cuda/context.h"

namespace mini_infer::cuda {
namespace {

// The answer to each question, for each context.
template <typename Question, typename Answer>
class Answers {
 public:
  template <typename Ask>
  Answer get(Question question, const Ask& ask) {
    const std::pair key(question, current_context_id());

    std::unique_lock lock(mutex_);
    if (const auto known = answers_.find(key); known != answers_.end()) {
      return known->second;
    }

    // Loading a kernel can wait for the GPU, which must not hold up other threads' launches.
    lock.unlock();
    const Answer answer = ask();
    lock.lock();
    return answers_[key] = answer;
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<Question, uint64_t>, Answer> answers_;
};

}  // namespace

int device_attribute(cudaDeviceAttr attribute) {
  static Answers<cudaDeviceAttr, int> answers;
  return answers.get(attribute, [&] {
    int device = 0;
    check(cudaGetDevice(&device), "cudaGetDevice");
    int value = 0;
    check(cudaDeviceGetAttribute(&value, attribute, device), "cudaDeviceGetAttribute");
    return value;
  });
}

KernelTraits kernel_traits(const void* kernel) {
  static Answers<const void*, KernelTraits> answers;
  return answers.get(kernel, [&] {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel), "loading a CUDA kernel");
    return KernelTraits{.has_clusters = attributes.ptxVersion >= 90,
                        .most_threads = attributes.maxThreadsPerBlock};
  });
}

void allow_all_shared_memory(const void* kernel) {
  static Answers<const void*, bool> raised;
  raised.get(kernel, [&] {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel), "loading a CUDA kernel");
    check(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(shared_memory_limit() - attributes.sharedSizeBytes)),
        "raising a kernel's shared memory");
    return true;
  });
}

void prefer_shared_memory(const void* kernel) {
  static Answers<const void*, bool> preferred;
  preferred.get(kernel, [&] {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                               cudaSharedmemCarveoutMaxShared),
          "preferring shared memory");
    return true;
  });
}

}  // namespace mini_infer::cuda
