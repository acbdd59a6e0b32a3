#include "kernels/cuda/device/indexer.cuh"
#include "kernels/cuda/device/numeric.cuh"
#include "kernels/cuda/integer/kernels.h"

namespace mini_infer::cuda {
namespace {

struct RowsProblem {
  int chunks;
  Divisor chunks_per_row;
  Divisor windows_per_line;
  Divisor lines;
  Divisor channels;
  WindowAxis height;
  WindowAxis width;
  int pixel_stride;
  int channel_stride;
  IntegerBuffers buffers;
};

// A thread makes one chunk. What it puts past the row's end meets weights of zero.
__global__ void window_rows_kernel(const __grid_constant__ RowsProblem problem) {
  wait_for_previous_kernel();
  if (global_thread_index() >= problem.chunks) {
    return;
  }
  const WindowAxis& width = problem.width;
  int image = global_thread_index();
  int tap = problem.chunks_per_row.split(image) * kVectorBytes;
  const int left = problem.windows_per_line.split(image) * width.stride - width.pad_begin;
  const int line = problem.lines.split(image) - problem.height.pad_begin;
  const unsigned columns = 0 <= line && line < problem.height.input ? width.input : 0;
  int channel = problem.channels.split(tap);
  int column = left + tap * width.dilation;

  const auto* zero_point = static_cast<const uint8_t*>(problem.buffers.x_zero_point);
  const uint8_t padding = zero_point != nullptr ? *zero_point : 0;
  const uint8_t* x = static_cast<const uint8_t*>(problem.buffers.x) +
                     image * problem.height.input * width.input * problem.channels.value() +
                     line * width.input * problem.pixel_stride;

  Vector<uint8_t, kVectorBytes> chunk;
#pragma unroll
  for (int lane = 0; lane < kVectorBytes; ++lane) {
    chunk[lane] = static_cast<unsigned>(column) < columns
                      ? x[column * problem.pixel_stride + channel * problem.channel_stride]
                      : padding;
    if (++channel == problem.channels.value()) {
      channel = 0;
      column += width.dilation;
    }
  }
  store(static_cast<uint8_t*>(problem.buffers.workspace) + global_thread_index() * kVectorBytes,
        chunk);
}

}  // namespace

void write_window_rows(const IntegerLayer& layer, const IntegerBuffers& buffers,
                       cudaStream_t stream) {
  const int pixels = to_index(int64_t{layer.height.input} * layer.width.input);
  const int chunks = to_index(layer.workspace_bytes()) / kVectorBytes;
  launch(window_rows_kernel, thread_per_item(chunks), stream,
         RowsProblem{.chunks = chunks,
                     .chunks_per_row = Divisor(layer.row_bytes() / kVectorBytes),
                     .windows_per_line = Divisor(layer.width.output),
                     .lines = Divisor(layer.padded_height()),
                     .channels = Divisor(layer.input_channels),
                     .height = layer.height,
                     .width = layer.width,
                     .pixel_stride = layer.input_is_planar ? 1 : to_index(layer.input_channels),
                     .channel_stride = layer.input_is_planar ? pixels : 1,
                     .buffers = buffers});
}

}  // namespace mini_infer::cuda
