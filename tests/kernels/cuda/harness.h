#pragma once

#include <cublasLt.h>
#include <cudnn_graph.h>
#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <random>

#include "kernels/cuda/activation.h"
#include "kernels/cuda/types.h"
#include "kernels/cuda/window.h"

namespace mini_infer::cuda {

using Values = std::vector<double>;

inline constexpr std::array kFloatTypes = {Type::kFloat32, Type::kFloat16, Type::kBFloat16};

// A tensor on the device, with the values that it was made from as its type rounded them.
class DeviceArray {
 public:
  DeviceArray(Type type, const Values& values);

  // Filled with NaNs, so that an element that nothing wrote shows.
  static DeviceArray poisoned(Type type, int64_t count);

  DeviceArray copy() const { return {type_, values_}; }

  void* data() const { return memory_.get(); }
  double operator[](int64_t index) const { return values_.at(index); }

  // Waits for the device.
  Values download() const;

 private:
  DeviceArray(Type type, int64_t count);

  Type type_;
  int64_t count_;
  std::shared_ptr<void> memory_;
  Values values_;
};

// Skips the test where there is no GPU.
class GpuTest : public testing::Test {
 protected:
  void SetUp() override;

  static cudaStream_t stream();
  static cudnnHandle_t cudnn();
  static cublasLtHandle_t cublas();

  int between(int lowest, int highest);
  bool coin() { return between(0, 1) == 1; }
  DeviceArray normal(Type type, int64_t count, double deviation = 1, double mean = 0);
  DeviceArray integers(Type type, int64_t count, int lowest, int highest);
  Shape random_shape(int rank);
  Activation random_activation();

  // A window with at least one output, each of which meets the input.
  WindowAxis random_window(int largest_input);

  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, static_cast<int>(choices.size()) - 1)];
  }

 private:
  std::mt19937 random_{2024};
};

// Of a result that is rounded to the type once, relative to its norm.
double rounding_tolerance(Type type);

// Infinities and NaNs must match exactly, and the rest within the relative L2 distance. No single
// element may be further off than its own size and the typical one explain.
testing::AssertionResult is_close(const Values& actual, const Values& expected, double tolerance);

double activate(const Activation& activation, double x);

// Where a dense index into `shape` lies in a tensor with these strides.
int64_t offset_of(int64_t index, const Shape& shape, const Strides& strides);

}  // namespace mini_infer::cuda
