#pragma once

#include <memory>

#include "kernels/cpu/conv/convolution.h"

namespace mini_infer::cpu {

std::unique_ptr<Convolution> make_direct_convolution(const ConvShape& shape);
std::unique_ptr<Convolution> make_depthwise_convolution(const ConvShape& shape);
std::unique_ptr<Convolution> make_winograd_convolution(const ConvShape& shape, int64_t tile_size,
                                                       int32_t threads);

}  // namespace mini_infer::cpu
