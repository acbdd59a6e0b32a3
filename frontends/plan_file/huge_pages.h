// Huge pages are usually the fastest memory to fill. But some virtual machines hand their free ones
// back to the hypervisor, and fetching those again takes ten times as long as reading the file.
#pragma once

#include <atomic>
#include <cstddef>

namespace mini_infer {

// Any thread may use it.
class HugePageWatch {
 public:
  // For bytes that are about to be overwritten. Fetches their huge pages for as long as those come
  // quickly, and from then on asks for small ones.
  void prepare(void* data, size_t bytes);

 private:
  std::atomic<int> slow_pages_ = 0;
};

}  // namespace mini_infer
