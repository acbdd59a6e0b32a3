#include "tests/kernels/cuda/harness.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/cuda/products/cublas_matmul.h"
#include "kernels/cuda/products/cudnn_descriptor.h"

namespace mini_infer::cuda {
namespace {

template <typename Function>
void dispatch(Type type, Function function) {
  switch (type) {
    case Type::kFloat32:
      return function(float{});
    case Type::kFloat16:
      return function(__half{});
    case Type::kBFloat16:
      return function(__nv_bfloat16{});
    case Type::kInt64:
      return function(int64_t{});
    case Type::kInt32:
      return function(int32_t{});
    case Type::kInt8:
      return function(int8_t{});
    default:
      return function(uint8_t{});
  }
}

template <typename T>
double widen(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<double>(value);
  } else {
    return static_cast<float>(value);
  }
}

}  // namespace

DeviceArray::DeviceArray(Type type, int64_t count) : type_(type), count_(count) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, count * size_of(type)), "cudaMalloc");
  memory_.reset(memory, cudaFree);
}

DeviceArray::DeviceArray(Type type, const Values& values)
    : DeviceArray(type, static_cast<int64_t>(values.size())) {
  dispatch(type, [&]<typename T>(T) {
    std::vector<T> stored;
    stored.reserve(values.size());
    for (const double value : values) {
      values_.push_back(widen(stored.emplace_back(static_cast<T>(value))));
    }
    check(cudaMemcpy(data(), stored.data(), count_ * sizeof(T), cudaMemcpyHostToDevice), "upload");
  });
  check(cudaDeviceSynchronize(), "upload");
}

DeviceArray DeviceArray::poisoned(Type type, int64_t count) {
  DeviceArray array(type, count);
  check(cudaMemset(array.data(), 0xFF, count * size_of(type)), "cudaMemset");
  check(cudaDeviceSynchronize(), "cudaMemset");
  return array;
}

Values DeviceArray::download() const {
  check(cudaDeviceSynchronize(), "the kernel");
  Values values(count_);
  dispatch(type_, [&]<typename T>(T) {
    std::vector<T> stored(count_);
    check(cudaMemcpy(stored.data(), data(), count_ * sizeof(T), cudaMemcpyDeviceToHost),
          "download");
    std::transform(stored.begin(), stored.end(), values.begin(), widen<T>);
  });
  return values;
}

void GpuTest::SetUp() {
  int devices = 0;
  if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) {
    GTEST_SKIP() << "there is no GPU";
  }
  check(cudaSetDevice(0), "cudaSetDevice");  // The kernels expect a context, as a pack has one.
}

cudaStream_t GpuTest::stream() {
  static cudaStream_t stream = nullptr;
  if (stream == nullptr) {
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
  }
  return stream;
}

cudnnHandle_t GpuTest::cudnn() {
  static cudnnHandle_t handle = nullptr;
  if (handle == nullptr) {
    check(libcudnn().cudnnCreate(&handle), "cudnnCreate");
    check(libcudnn().cudnnSetStream(handle, stream()), "cudnnSetStream");
  }
  return handle;
}

cublasLtHandle_t GpuTest::cublas() {
  static cublasLtHandle_t handle = nullptr;
  if (handle == nullptr) {
    check(cublasLtCreate(&handle), "cublasLtCreate");
  }
  return handle;
}

int GpuTest::between(int lowest, int highest) {
  return std::uniform_int_distribution(lowest, highest)(random_);
}

DeviceArray GpuTest::normal(Type type, int64_t count, double deviation, double mean) {
  std::normal_distribution distribution(mean, deviation);
  Values values(count);
  std::generate(values.begin(), values.end(), [&] { return distribution(random_); });
  return {type, values};
}

DeviceArray GpuTest::integers(Type type, int64_t count, int lowest, int highest) {
  Values values(count);
  std::generate(values.begin(), values.end(), [&] { return between(lowest, highest); });
  return {type, values};
}

Shape GpuTest::random_shape(int rank) {
  Shape shape(rank);
  std::generate(shape.begin(), shape.end(), [&] { return one_of({1, 2, 3, 5, 8, 16}); });
  return shape;
}

Activation GpuTest::random_activation() {
  // Half of them are the two that the libraries fuse.
  const int kind = between(0, coin() ? Activation::kRelu : Activation::kGeluTanh);
  return {static_cast<Activation::Kind>(kind), 0.2F, 0.7F};
}

WindowAxis GpuTest::random_window(int largest_input) {
  WindowAxis axis;
  axis.size = one_of({1, 1, 2, 3, 3, 3, 5});
  axis.stride = one_of({1, 1, 2, 3});
  axis.dilation = one_of({1, 1, 1, 2});
  axis.pad_begin = between(0, axis.size / 2);
  axis.pad_end = between(0, 3) == 0 ? between(0, axis.size / 2) : axis.pad_begin;
  const int span = (axis.size - 1) * axis.dilation + 1;
  axis.input = between(span, std::max(span, largest_input));
  axis.output = (axis.input + axis.pad_begin + axis.pad_end - span) / axis.stride + 1;
  return axis;
}

double rounding_tolerance(Type type) {
  if (type == Type::kFloat32) {
    return 1e-5;
  }
  return type == Type::kFloat16 ? 0x1p-10 : 0x1p-7;
}

testing::AssertionResult is_close(const Values& actual, const Values& expected, double tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " values, not " << expected.size();
  }
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::isfinite(expected[i])) {
      error += (actual[i] - expected[i]) * (actual[i] - expected[i]);
      norm += expected[i] * expected[i];
    }
  }
  const double typical = std::sqrt(norm / static_cast<double>(actual.size()));
  for (size_t i = 0; i < actual.size(); ++i) {
    const double allowed = 8 * tolerance * (typical + std::abs(expected[i]));
    const bool matches =
        std::isfinite(expected[i])
            ? std::abs(actual[i] - expected[i]) <= allowed
            : actual[i] == expected[i] || std::isnan(actual[i]) + std::isnan(expected[i]) == 2;
    if (!matches) {
      return testing::AssertionFailure() << "element " << i << " of " << actual.size() << " is "
                                         << actual[i] << ", not " << expected[i];
    }
  }
  if (std::sqrt(error) > tolerance * std::sqrt(norm)) {
    return testing::AssertionFailure() << "the relative error is " << std::sqrt(error / norm);
  }
  return testing::AssertionSuccess();
}

double activate(const Activation& activation, double x) {
  const double alpha = activation.alpha;
  const double beta = activation.beta;
  switch (activation.kind) {
    case Activation::kNone:
      return x;
    case Activation::kRelu:
      return std::max(x, 0.0);
    case Activation::kClip:
      return std::clamp(x, alpha, beta);
    case Activation::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case Activation::kHardSigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
    case Activation::kHardSwish:
      return x * std::clamp(x / 6 + 0.5, 0.0, 1.0);
    case Activation::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Activation::kSilu:
      return x / (1 + std::exp(-x));
    case Activation::kTanh:
      return std::tanh(x);
    case Activation::kGelu:
      return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case Activation::kGeluTanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  }
  return x;
}

int64_t offset_of(int64_t index, const Shape& shape, const Strides& strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    offset += index % shape[axis] * strides[axis];
  }
  return offset;
}

}  // namespace mini_infer::cuda
