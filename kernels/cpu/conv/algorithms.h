#pragma once

#include <memory>

#include "kernels/cpu/conv/convolution.h"

namespace mini_infer::cpu {

std::unique_ptr<Convolution> make_direct_convolution(const ConvShape& shape, int32_t threads);
std::unique_ptr<Convolution> make_depthwise_convolution(const ConvShape& shape);
std::unique_ptr<Convolution> make_winograd_convolution(const ConvShape& shape, int64_t tile_size,
                                                       int32_t threads);

// `zeros` has one for each channel.
void convolve_depthwise(const ConvShape& shape, const ConvOperands& operands, const float* zeros,
                        const Parallel& parallel);

}  // namespace mini_infer::cpu
