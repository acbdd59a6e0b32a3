// Linear tensors of [batch, channels, spatial...], as the kernels that sample them want them.
#pragma once

#include "kernels/cpu/extra/samples.h"
#include "plugin_packs/common/cpu/plugin.h"

namespace mini_infer::cpu_packs {

inline cpu::Sizes spatial_dims(const Tensor& image) {
  return {image.dims().data() + 2, image.dims().size() - 2};
}

template <class T>
cpu::Images<const T> input_images(const Tensor& x) {
  return {x.data<T>(), x.dim(0), x.dim(1), spatial_dims(x)};
}

template <class T>
cpu::Images<T> output_images(const OutputTensor& y) {
  return {y.data<T>(), y.dim(0), y.dim(1), spatial_dims(y)};
}

}  // namespace mini_infer::cpu_packs
