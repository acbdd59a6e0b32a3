#pragma once

#include <atomic>

#include "kernels/cuda/compiler/source_kernel.h"
#include "plugin_packs/common/cuda/tensors.h"

namespace mini_infer::cuda_packs::formula {

// The kernels that a plan needs. The host makes all of a plan's plugins before it initialises any,
// so the last to be initialised can compile them side by side.
class Backlog {
 public:
  static std::shared_ptr<Backlog> of_this_thread() {
    thread_local std::weak_ptr<Backlog> current;
    std::shared_ptr<Backlog> backlog = current.lock();
    current = backlog = backlog ? backlog : std::make_shared<Backlog>();
    return backlog;
  }

  void add(cuda::SourceKernel* kernel) {
    if (std::ranges::find(kernels_, kernel) == kernels_.end()) {
      kernels_.push_back(kernel);
    }
  }

  void compile(const Setup& setup) const {
    const std::filesystem::path folder = cuda::KernelCache::usual_folder();
    const cuda::KernelCache cache(folder);
    std::atomic<int> compiled = 0;
    setup.parallel_for(std::ssize(kernels_), [&](int64_t index, int /*worker*/) {
      compiled += kernels_[index]->compile(cache) ? 1 : 0;
    });

    if (compiled > 0 && !cache.is_usable() && !folder.empty()) {
      log(MI_LOG_INFO, "compiled kernels are not kept, since ", folder.string(),
          " is not a folder that only this user can write to");
    }
  }

 private:
  std::vector<cuda::SourceKernel*> kernels_;
};

}  // namespace mini_infer::cuda_packs::formula
