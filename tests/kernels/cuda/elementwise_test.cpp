#include "kernels/cuda/elementwise.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "kernels/cuda/copy.h"
#include "kernels/cuda/gather.h"
#include "tests/kernels/cuda/harness.h"

namespace mini_infer::cuda {
namespace {

class CudaElementwise : public GpuTest {
 protected:
  struct Input {
    DeviceArray array;
    Shape shape;
    Strides strides;

    Operand operand() const { return {array.data(), strides}; }
    double at(int64_t index) const { return array[offset_of(index, shape, strides)]; }
  };
};

Values tabulate(int64_t count, const std::function<double(int64_t)>& value_at) {
  Values values(count);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = value_at(i);
  }
  return values;
}

TEST_F(CudaElementwise, ActivationsFollowBiasAndResidualInPlace) {
  for (const Type type : kFloatTypes) {
    for (int kind = 0; kind <= Activation::kGeluTanh; ++kind) {
      const Activation activation{static_cast<Activation::Kind>(kind), 0.2F, 0.7F};
      const int channels = one_of({7, 24});
      const int count = 37 * channels;
      const DeviceArray x = normal(type, count, one_of({1, 30}));
      const DeviceArray bias = normal(type, channels);
      const DeviceArray residual = normal(type, count);
      bias_activation(activation, type, count, channels, x.data(), bias.data(), residual.data(),
                      x.data(), stream());
      const Values expected = tabulate(count, [&](int64_t i) {
        return activate(activation, x[i] + bias[i % channels] + residual[i]);
      });
      EXPECT_TRUE(is_close(x.download(), expected, rounding_tolerance(type))) << kind;
    }
  }
}

TEST_F(CudaElementwise, CopiesAndConversionsTranspose) {
  const auto types = {Type::kFloat32, Type::kFloat16, Type::kBFloat16, Type::kInt64,
                      Type::kInt32,   Type::kInt8,    Type::kUint8};
  for (int round = 0; round < 200; ++round) {
    const Type from = one_of(types);
    const Type to = one_of(types);
    Shape shape = round % 2 == 0 ? random_shape(4) : Shape{2, between(15, 70), 3, between(15, 70)};
    Strides strides = dense_strides(shape);
    const int first = between(0, 3);
    const int second = between(0, 3);
    std::swap(shape[first], shape[second]);
    std::swap(strides[first], strides[second]);

    const int64_t count = element_count(shape);
    const Input x{integers(from, count, 0, 100), shape, strides};
    const DeviceArray copied = DeviceArray::poisoned(from, count);
    const DeviceArray converted = DeviceArray::poisoned(to, count);
    strided_copy(size_of(from), shape, x.operand(), copied.data(), dense_strides(shape), stream());
    convert(shape, from, x.operand(), to, converted.data(), Overflow::kInfinity, stream());
    const Values expected = tabulate(count, [&](int64_t i) { return x.at(i); });
    ASSERT_EQ(copied.download(), expected) << round;
    ASSERT_EQ(converted.download(), expected) << round;
  }
}

TEST_F(CudaElementwise, OnlyFiniteValuesSaturate) {
  const DeviceArray x(Type::kFloat32, {-1e12, 7e4, -INFINITY, NAN});
  const DeviceArray y = DeviceArray::poisoned(Type::kFloat16, 4);
  convert({4}, Type::kFloat32, {x.data(), {1}}, Type::kFloat16, y.data(), Overflow::kSaturate,
          stream());
  EXPECT_TRUE(is_close(y.download(), {-65504, 65504, -INFINITY, NAN}, 0));
  convert({4}, Type::kFloat32, {x.data(), {1}}, Type::kFloat16, y.data(), Overflow::kInfinity,
          stream());
  EXPECT_TRUE(is_close(y.download(), {-INFINITY, INFINITY, -INFINITY, NAN}, 0));
}

TEST_F(CudaElementwise, RangesAndFills) {
  const DeviceArray y = DeviceArray::poisoned(Type::kInt64, 3);
  integer_range(Type::kInt64, 3, (int64_t{1} << 40) + 1, -2, y.data(), stream());
  EXPECT_EQ(y.download(), (Values{0x1p40 + 1, 0x1p40 - 1, 0x1p40 - 3}));
  const int64_t value = -7;
  fill(sizeof(value), 2, &value, y.data(), stream());
  EXPECT_EQ(y.download(), (Values{-7, -7, 0x1p40 - 3}));

  const DeviceArray z = DeviceArray::poisoned(Type::kFloat32, 3);
  float_range(Type::kFloat32, 3, 1, 0.5F, z.data(), stream());
  EXPECT_EQ(z.download(), (Values{1, 1.5, 2}));
}

class CudaGather : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (!IsSkipped()) {
      ASSERT_EQ(cudaMallocHost(reinterpret_cast<void**>(&fault_), sizeof(IndexFault)), cudaSuccess);
      *fault_ = {};
    }
  }

  void TearDown() override { cudaFreeHost(fault_); }

  // The data counts from 0, so the output holds the offsets that were read.
  Values run(decltype(gather)* kernel, const Shape& shape, const Shape& index_shape,
             const Values& indices, size_t axis, int64_t outputs) {
    const Type index_type = one_of({Type::kInt32, Type::kInt64});
    const DeviceArray data(Type::kFloat16,
                           tabulate(element_count(shape), [](int64_t i) { return i; }));
    const DeviceArray places(index_type, indices);
    const DeviceArray y = DeviceArray::poisoned(Type::kFloat16, outputs);
    kernel({2, shape, data.data(), index_type, index_shape, places.data(), y.data(), fault_}, axis,
           stream());
    return y.download();
  }

  IndexFault* fault_ = nullptr;
};

TEST_F(CudaGather, TakesRowsOfEveryWidth) {
  for (const int64_t width : {1, 3, 6, 8, 24}) {
    const Values expected = tabulate(2 * 3 * width, [&](int64_t i) {
      const std::array rows = {4, 0, 3};
      return (i / width / 3 * 5 + rows[i / width % 3]) * width + i % width;
    });
    EXPECT_EQ(run(gather, {2, 5, width}, {3}, {4, 0, -2}, 1, 6 * width), expected);
  }
  EXPECT_EQ(fault_->raised, 0);
}

TEST_F(CudaGather, TakesElementsAndTuples) {
  EXPECT_EQ(run(gather_elements, {2, 3}, {2, 2}, {2, 0, -1, 1}, 1, 4), (Values{2, 0, 5, 4}));
  EXPECT_EQ(run(gather_nd, {2, 3, 2}, {2, 2}, {1, 2, 0, -2}, 0, 4), (Values{10, 11, 2, 3}));
  EXPECT_EQ(run(gather_nd, {2, 3, 2}, {2, 1}, {2, 0}, 1, 4), (Values{4, 5, 6, 7}));
  EXPECT_EQ(fault_->raised, 0);
}

TEST_F(CudaGather, ReportsAnIndexOutOfRange) {
  EXPECT_EQ(run(gather, {5}, {2}, {3, 5}, 0, 2), (Values{3, 0}));
  EXPECT_EQ(fault_->raised, 1);
  EXPECT_EQ(fault_->index, 5);
  EXPECT_EQ(fault_->axis_size, 5);
}

}  // namespace
}  // namespace mini_infer::cuda
