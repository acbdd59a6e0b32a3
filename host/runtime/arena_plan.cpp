// One sweep over the steps with a best-fit free list. It runs for every new set of shapes, so it
// must stay near linear; it also hands out the memory that was freed last, which is still cached.
#include "host/runtime/arena_plan.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory_resource>
#include <set>

#include "host/core/alignment.h"

namespace mini_infer {
namespace {

class FreeList {
 public:
  size_t end() const { return end_; }

  size_t take(size_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      remove(offset, size);
      add(offset + bytes, size - bytes);
      return offset;
    }

    const size_t offset = absorb_gap_before(end_);
    end_ = offset + bytes;
    return offset;
  }

  void give_back(size_t offset, size_t bytes) {
    size_t end = offset + bytes;
    if (const auto after = by_offset_.find(end); after != by_offset_.end()) {
      const size_t size = after->second;
      remove(end, size);
      end += size;
    }

    const size_t start = absorb_gap_before(offset);
    add(start, end - start);
  }

 private:
  // Takes the gap that ends here, if there is one, and returns where it started.
  size_t absorb_gap_before(size_t position) {
    const auto after = by_offset_.lower_bound(position);
    if (after == by_offset_.begin()) {
      return position;
    }

    const auto [offset, size] = *std::prev(after);
    if (offset + size != position) {
      return position;
    }
    remove(offset, size);
    return offset;
  }

  void add(size_t offset, size_t size) {
    if (size > 0) {
      by_offset_.emplace(offset, size);
      by_size_.emplace(size, offset);
    }
  }

  void remove(size_t offset, size_t size) {
    by_offset_.erase(offset);
    by_size_.erase({size, offset});
  }

  // The trees' nodes come from here, which halves the time of a usual plan.
  std::array<std::byte, size_t{16} << 10> first_nodes_;
  std::pmr::monotonic_buffer_resource nodes_{first_nodes_.data(), first_nodes_.size()};

  std::pmr::map<size_t, size_t> by_offset_{&nodes_};
  std::pmr::set<std::pair<size_t, size_t>> by_size_{&nodes_};
  size_t end_ = 0;
};

}  // namespace

size_t plan_arena(std::vector<Block*> blocks) {
  std::vector<Block*> by_birth = std::move(blocks);
  std::erase_if(by_birth, [](const Block* block) { return block->bytes == 0; });
  std::vector<Block*> by_death = by_birth;

  std::stable_sort(by_birth.begin(), by_birth.end(), [](const Block* a, const Block* b) {
    return a->first_step != b->first_step ? a->first_step < b->first_step : a->bytes > b->bytes;
  });
  std::sort(by_death.begin(), by_death.end(),
            [](const Block* a, const Block* b) { return a->last_step < b->last_step; });

  FreeList memory;
  auto dying = by_death.begin();
  for (Block* block : by_birth) {
    for (; (*dying)->last_step < block->first_step; ++dying) {
      memory.give_back((*dying)->offset, round_up_to_alignment((*dying)->bytes));
    }
    block->offset = memory.take(round_up_to_alignment(block->bytes));
  }
  return memory.end();
}

}  // namespace mini_infer
