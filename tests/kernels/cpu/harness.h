#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <initializer_list>
#include <random>
#include <span>
#include <vector>

#include "kernels/cpu/conv/convolution.h"
#include "kernels/cpu/epilogue.h"
#include "kernels/cpu/instruction_set.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/window.h"

namespace mini_infer::cpu {

// Floats that end at a page which cannot be touched, so that reading or writing past them faults.
// They start as NaN, so that a value which is never written shows.
class Buffer : public std::span<float> {
 public:
  explicit Buffer(int64_t size);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

 private:
  void* mapping_;
  size_t mapped_bytes_;
};

// Runs each test on every instruction set, with the same seed.
class KernelTest : public testing::TestWithParam<InstructionSet> {
 protected:
  void SetUp() override;
  void TearDown() override;

  int64_t between(int64_t low, int64_t high);
  int64_t one_of(std::initializer_list<int64_t> choices);
  bool coin() { return between(0, 1) == 1; }

  // Uniform in [-1, 1].
  void randomize(std::span<float> values);

  Activation random_activation();
  WindowAxis random_axis(int64_t max_input);

  // Says it has several threads, but runs the tasks backwards on this one.
  Parallel random_pool();

 private:
  std::mt19937_64 random_{20240607};
  int32_t threads_ = 1;
};

#define INSTANTIATE_FOR_INSTRUCTION_SETS(Suite)                          \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(kInstructionSets), \
                           [](const auto& test) { return std::string(name_of(test.param)); })

// Fills in the output size, or returns false if not one window fits.
bool fit_output(WindowAxis& axis);

// The input pixel of one image under a tap of an output pixel's window, or -1 in the padding.
int64_t pixel_under(const Window& window, int64_t output_pixel, int64_t tap);

double reference_activation(const Activation& activation, double x);

// A sum, and the size of its terms, which is what its rounding error is proportional to.
struct Expected {
  double value = 0;
  double magnitude = 0;

  void add(double term);
};

Expected finish(Expected sum, const Epilogue& epilogue, int64_t column, int64_t index);

std::vector<Expected> reference_convolution(const ConvShape& shape, const float* input,
                                            const float* weights, const Epilogue& epilogue);

// Each value must be within tolerance * magnitude. Infinities and NaN must be the same.
testing::AssertionResult matches(std::span<const float> actual, std::span<const Expected> expected,
                                 double tolerance = 1e-6);

}  // namespace mini_infer::cpu
