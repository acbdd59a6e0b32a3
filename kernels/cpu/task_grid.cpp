#include "kernels/cpu/task_grid.h"

#include <algorithm>

#include "kernels/cpu/sizes.h"

namespace mini_infer::cpu {

double ProductCosts::cycles(const TaskGrid& grid) const {
  constexpr double kCyclesPerExtraPass = 8000;
  const auto own_tiles = static_cast<double>(divide_up(tiles, grid.row_parts));
  const auto own_panels = static_cast<double>(divide_up(panels, grid.panel_parts));
  const double own_depth = static_cast<double>(divide_up(slices, grid.depth_parts)) / slices;
  const double squares = own_tiles * own_panels;

  return own_depth * (own_tiles * tile_fetch + own_panels * panel_fetch + squares * multiply) +
         (grid.depth_parts > 1 ? squares * sums_fetch + kCyclesPerExtraPass : 0);
}

TaskGrid ProductCosts::cheapest_grid(int64_t threads) const {
  TaskGrid best;
  double least = cycles(best);
  for (int64_t depth_parts = 1; depth_parts <= std::min(threads, slices); depth_parts *= 2) {
    for (int64_t across = 1; across <= std::min(threads / depth_parts, panels); ++across) {
      const TaskGrid grid{std::min(threads / (depth_parts * across), tiles), across, depth_parts};
      if (const double cost = cycles(grid); cost < least) {
        best = grid;
        least = cost;
      }
    }
  }
  return best;
}

}  // namespace mini_infer::cpu
