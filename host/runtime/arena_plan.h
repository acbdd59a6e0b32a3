// Lays blocks out in one arena, so that those which live at the same time do not overlap.
#pragma once

#include <cstddef>
#include <vector>

namespace mini_infer {

struct Block {
  size_t bytes = 0;
  int first_step = 0;
  int last_step = 0;  // Inclusive.
  size_t offset = 0;
};

// Sets the offsets, which are aligned as allocations are. Returns the size of the arena.
size_t plan_arena(std::vector<Block*> blocks);

}  // namespace mini_infer
