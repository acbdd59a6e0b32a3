#include "kernels/cuda/device/indexer.cuh"
#include "kernels/cuda/device/numeric.cuh"
#include "kernels/cuda/integer/kernels.h"

namespace mini_infer::cuda {
namespace {

struct RowsProblem {
  int rows;
  int row_bytes;
  int channels;
  Divisor joined_lines;
  Divisor windows_per_line;
  Divisor bands_per_image;
  WindowAxis height;
  WindowAxis width;
  int pixel_stride;
  int channel_stride;
  IntegerBuffers buffers;
};

// A thread writes one row. Whatever follows its last tap meets weights of zero.
__global__ void window_rows_kernel(const __grid_constant__ RowsProblem problem) {
  wait_for_previous_kernel();
  if (global_thread_index() >= problem.rows) {
    return;
  }
  const WindowAxis& width = problem.width;
  int image = global_thread_index();
  int line = problem.joined_lines.split(image) - problem.height.pad_begin;
  int column = problem.windows_per_line.split(image) * width.stride - width.pad_begin;
  line += problem.bands_per_image.split(image) * problem.joined_lines.value();
  const unsigned columns = 0 <= line && line < problem.height.input ? width.input : 0;

  const auto* zero_point = static_cast<const uint8_t*>(problem.buffers.x_zero_point);
  const uint32_t padding = zero_point != nullptr ? *zero_point : 0;
  const uint8_t* x = static_cast<const uint8_t*>(problem.buffers.x) +
                     image * problem.height.input * width.input * problem.channels +
                     line * width.input * problem.pixel_stride;
  auto* row = static_cast<uint4*>(problem.buffers.workspace) +
              global_thread_index() * (problem.row_bytes / kVectorBytes);

  int channel = 0;
  for (int left = width.size * problem.channels; left > 0; left -= kVectorBytes) {
    uint32_t words[4] = {};
#pragma unroll
    for (int lane = 0; lane < kVectorBytes; ++lane) {
      if (lane % 4 == 0 && lane >= left) {
        break;
      }
      const uint32_t byte =
          static_cast<unsigned>(column) < columns
              ? x[column * problem.pixel_stride + channel * problem.channel_stride]
              : padding;
      words[lane / 4] += byte << lane % 4 * 8;
      if (++channel == problem.channels) {
        channel = 0;
        column += width.dilation;
      }
    }
    *row++ = {words[0], words[1], words[2], words[3]};
  }
}

}  // namespace

void write_window_rows(const IntegerLayer& layer, const IntegerBuffers& buffers,
                       cudaStream_t stream) {
  const int pixels = to_index(int64_t{layer.height.input} * layer.width.input);
  const int channels = to_index(layer.input_channels);
  to_index(layer.batch * pixels * channels);
  const int rows = to_index(layer.workspace_bytes()) / layer.row_bytes();
  launch(window_rows_kernel, thread_per_item(rows), stream,
         RowsProblem{.rows = rows,
                     .row_bytes = to_index(layer.row_bytes()),
                     .channels = channels,
                     .joined_lines = Divisor(layer.joined_lines()),
                     .windows_per_line = Divisor(layer.width.output),
                     .bands_per_image = Divisor(layer.joined_height().input),
                     .height = layer.height,
                     .width = layer.width,
                     .pixel_stride = layer.input_is_planar ? 1 : channels,
                     .channel_stride = layer.input_is_planar ? pixels : 1,
                     .buffers = buffers});
}

}  // namespace mini_infer::cuda
