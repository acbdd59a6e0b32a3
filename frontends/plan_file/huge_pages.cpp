#include "frontends/plan_file/huge_pages.h"

#include <sys/mman.h>

#include <chrono>
#include <cstdint>

namespace mini_infer {

void HugePageWatch::prepare(void* data, size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  constexpr int kSlowPagesAllowed = 8;

  // Clearing one takes about a tenth of this.
  constexpr std::chrono::milliseconds kSlow{1};

  const size_t first_page = -reinterpret_cast<uintptr_t>(data) % kHugePage;
  for (size_t offset = first_page; offset < bytes; offset += kHugePage) {
    char* page = static_cast<char*>(data) + offset;
    if (slow_pages_ > kSlowPagesAllowed) {
      madvise(page, bytes - offset, MADV_NOHUGEPAGE);
      return;
    }

    const auto start = std::chrono::steady_clock::now();
    *page = 0;
    slow_pages_ += std::chrono::steady_clock::now() - start > kSlow ? 1 : 0;
  }
}

}  // namespace mini_infer
