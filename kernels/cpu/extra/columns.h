#pragma once

// What a sliding window sees, written out as columns: [channel][tap][window position].

#include "kernels/cpu/extra/samples.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/window.h"

namespace mini_infer::cpu {

// A window over any number of axes.
using WindowAxes = std::span<const WindowAxis>;

// Moves each tap of a window, as in a deformable convolution. Both arrays are optional.
template <typename T>
struct Deformation {
  int64_t groups = 1;          // of channels, which share their offsets
  const T* offsets = nullptr;  // [item][group][tap][axis][position]
  const T* mask = nullptr;     // [item][group][tap][position]
};

// The columns of one item.
template <typename T>
void write_columns(WindowAxes window, const Images<const T>& input,
                   const Deformation<T>& deformation, int64_t item, T* columns,
                   const Parallel& parallel);

// Adds every column to the pixel that it stands for.
template <typename T>
void add_columns(WindowAxes window, int64_t planes, const T* columns, T* images,
                 const Parallel& parallel);

// Each plane becomes its channel's bias, or zero without one.
template <typename T>
void fill_with_bias(const T* bias, const Images<T>& images);

}  // namespace mini_infer::cpu
