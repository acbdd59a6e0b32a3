// How a product is cut among many threads. Each has so little to multiply that fetching its
// operands, from memory or from another core, takes as long. So the cut decides the speed.
#pragma once

#include <cstdint>

namespace mini_infer::cpu {

// Cells side by side fetch the same rows, and cells above each other the same weights. Cells behind
// each other share nothing, but their sums must be added up afterwards.
struct TaskGrid {
  int64_t row_parts = 1;
  int64_t panel_parts = 1;
  int64_t depth_parts = 1;

  int64_t cells() const { return row_parts * panel_parts * depth_parts; }
};

// A product in the units that are never cut, and rough costs in cycles.
struct ProductCosts {
  int64_t tiles = 1;
  int64_t panels = 1;
  int64_t slices = 1;  // of the depth

  // Each for the whole depth.
  double tile_fetch = 0;
  double panel_fetch = 0;
  double multiply = 0;  // a tile by a panel

  double sums_fetch = 0;  // those of a tile and a panel

  // Of the slowest cell.
  double cycles(const TaskGrid& grid) const;

  // It has at most a cell for each thread.
  TaskGrid cheapest_grid(int64_t threads) const;
};

}  // namespace mini_infer::cpu
