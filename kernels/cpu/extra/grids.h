#pragma once

// A grid's coordinates run from -1 to 1, and name the last axis first.

#include "kernels/cpu/extra/samples.h"
#include "kernels/cpu/parallel.h"
#include "kernels/grid_sampling.h"

namespace mini_infer::cpu {

// The grid has a point for each pixel of each item of the output.
template <typename T>
void grid_sample(const GridSampling& sampling, const Images<const T>& input, const T* grid,
                 const Images<T>& output, const Parallel& parallel);

// The grid that each item's matrix, [axes][axes + 1], makes of the pixels of an image of `dims`.
template <typename T>
void affine_grid(int64_t batch, Sizes dims, bool align_corners, const T* matrices, T* grid,
                 const Parallel& parallel);

}  // namespace mini_infer::cpu
