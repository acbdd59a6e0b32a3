#pragma once

#include "kernels/cuda/device/indexer.cuh"
#include "kernels/cuda/window.h"

namespace mini_infer::cuda {

// Where the window of one output pixel starts in the input. The corner may lie in the padding.
struct WindowCorner {
  int image;
  int top;
  int left;
};

// Finds the window of an output pixel, counted through all images.
class WindowLocator {
 public:
  WindowLocator(const WindowAxis& height, const WindowAxis& width)
      : height(height), width(width), rows_(height.output), columns_(width.output) {}

  __device__ WindowCorner operator()(int pixel) const {
    const int column = columns_.split(pixel);
    const int row = rows_.split(pixel);
    return {pixel, row * height.stride - height.pad_begin, column * width.stride - width.pad_begin};
  }

  __device__ bool contains(int row, int column) const {
    return static_cast<unsigned>(row) < static_cast<unsigned>(height.input) &&
           static_cast<unsigned>(column) < static_cast<unsigned>(width.input);
  }

  __device__ int input_pixel(int image, int row, int column) const {
    return (image * height.input + row) * width.input + column;
  }

  WindowAxis height;
  WindowAxis width;

 private:
  Divisor rows_;
  Divisor columns_;
};

// A volume is a stack of images. This finds the ones that an output image's window covers.
class DepthLocator {
 public:
  explicit DepthLocator(const WindowAxis& depth) : depth(depth), outputs_(depth.output) {}

  // Leaves the volume's first input image in `image`, and returns the window's start from there.
  __device__ int enter(int& image) const {
    const int place = outputs_.split(image);
    image *= depth.input;
    return place * depth.stride - depth.pad_begin;
  }

  __device__ bool contains(int place) const {
    return static_cast<unsigned>(place) < static_cast<unsigned>(depth.input);
  }

  WindowAxis depth;

 private:
  Divisor outputs_;
};

}  // namespace mini_infer::cuda
