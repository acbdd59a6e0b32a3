#include "mini_infer/core/storage.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "host/core/error.h"

namespace mini_infer {
namespace {

class HostAllocator : public Allocator {
 public:
  Device device() const override { return {}; }

  Result<void*> allocate(size_t bytes) override {
    // Weights and arenas are streamed through on every run, and small pages would miss the TLB.
    constexpr size_t kHugePage = size_t{2} << 20;
    const bool huge = bytes >= kHugePage;

    void* data = nullptr;
    if (posix_memalign(&data, huge ? kHugePage : kAlignment, bytes) != 0) {
      return Status(StatusCode::kOutOfMemory,
                    fmt::format("cannot allocate {} bytes of host memory", bytes));
    }
    if (huge) {
      madvise(data, bytes, MADV_HUGEPAGE);
    }
    return data;
  }

  void deallocate(void* data) override { std::free(data); }
};

// It has no state, and must serve storage that is freed while the process ends.
HostAllocator* const host_allocator = new HostAllocator;

}  // namespace

std::shared_ptr<Allocator> Allocator::host() {
  return {std::shared_ptr<Allocator>(), host_allocator};
}

Result<Storage> Storage::allocate(size_t bytes, const std::shared_ptr<Allocator>& allocator) {
  return capture([&] {
    // Even empty storage has an address, so that nobody has to test for null.
    void* data = allocator->allocate(std::max<size_t>(bytes, 1)).value();
    const auto release = [allocator](void* owned) { allocator->deallocate(owned); };
    return Storage({data, release}, bytes, allocator->device());
  });
}

Storage Storage::borrow(void* data, size_t bytes, Device device) {
  return {std::shared_ptr<void>(std::shared_ptr<void>(), data), bytes, std::move(device)};
}

bool Storage::is_unique() const {
  if (data_.use_count() != 1) {
    return false;
  }

  // Reading the count orders nothing. Letting go of a handle does.
  std::shared_ptr<void>(data_).reset();
  return true;
}

Storage Storage::slice(size_t offset, size_t bytes) const {
  return {std::shared_ptr<void>(data_, static_cast<std::byte*>(data()) + offset), bytes, device_};
}

}  // namespace mini_infer
