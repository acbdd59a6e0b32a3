// execute_async, for a caller who waits only on a stream of their own.
#include <cuda_runtime_api.h>
#include <gmock/gmock.h>

#include <cstring>
#include <optional>

#include "mini_infer/core.h"

namespace mini_infer {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;

template <class T>
Tensor tensor_of(DataType dtype, const std::vector<T>& values) {
  Tensor tensor = Tensor::create(dtype, {std::ssize(values)}).value();
  std::memcpy(tensor.data(), values.data(), tensor.bytes());
  return tensor;
}

// Sign would turn any number that the gather made up into a likely one.
Graph lookup() {
  return {
      .inputs = {{"ids", DataType::kInt64, {int64_t{2}}}},
      .outputs = {"y"},
      .constants = {{"table", Constant::of(tensor_of<float>(DataType::kFloat32, {-5, 6, 7}))}},
      .nodes = {
          {.op_type = "Gather", .version = 21, .inputs = {"table", "ids"}, .outputs = {"found"}},
          {.op_type = "Sign", .version = 21, .inputs = {"found"}, .outputs = {"y"}}}};
}

class NativeStream : public testing::Test {
 protected:
  void SetUp() override {
    int gpus = 0;
    if (cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) {
      GTEST_SKIP() << "no NVIDIA GPU";
    }
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), cudaSuccess);

    const EngineConfig config{.device = {.type = "cuda"}};
    const InferencePlan plan = InferencePlan::build(lookup(), config).value();
    context_.emplace(plan.create_context().value());
    ids_ = Tensor::create(DataType::kInt64, {2}, plan.backend()).value();
    y_ = Tensor::create(DataType::kFloat32, {2}, plan.backend()).value();
    context().set_input("ids", ids_).check();
    context().bind_output("y", y_).check();

    // Enough for the runs that follow to be replays.
    for (int run = 0; run < 5; ++run) {
      ASSERT_THAT(run_and_wait({0, 2}), ElementsAre(-1, 1));
    }
  }

  ExecutionContext& context() { return *context_; }

  std::vector<float> run_and_wait(const std::vector<int64_t>& ids) {
    std::vector<float> y(2);
    EXPECT_EQ(cudaMemcpyAsync(ids_.data(), ids.data(), ids_.bytes(), cudaMemcpyDefault, stream_),
              cudaSuccess);

    // It may have seen the fault already.
    queued_ = context().execute_async(stream_);
    EXPECT_EQ(cudaMemcpyAsync(y.data(), y_.data(), y_.bytes(), cudaMemcpyDefault, stream_),
              cudaSuccess);
    EXPECT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
    return y;
  }

  // The fault is reported either by the call that queued it, or by the next.
  template <class Call>
  void expect_fault_from(const Call& next_call) {
    EXPECT_THAT(run_and_wait({1, 77}), Each(IsNan()));
    const Status status = queued_.ok() ? next_call() : queued_;
    EXPECT_THAT(status.message(), HasSubstr("index 77"));
  }

  cudaStream_t stream_ = nullptr;
  Status queued_;

 private:
  std::optional<ExecutionContext> context_;
  Tensor ids_;
  Tensor y_;
};

TEST_F(NativeStream, ABadIndexFailsTheOutput) {
  expect_fault_from([&] { return context().output("y").status(); });
}

TEST_F(NativeStream, ABadIndexFailsTheNextRun) {
  expect_fault_from([&] { return context().execute_async(stream_); });
  EXPECT_THAT(run_and_wait({1, 0}), ElementsAre(1, -1));
  EXPECT_TRUE(queued_.ok());
}

TEST_F(NativeStream, ABadIndexFailsSynchronize) {
  expect_fault_from([&] { return context().synchronize(); });
  EXPECT_THAT(run_and_wait({1, 0}), ElementsAre(1, -1));
  EXPECT_TRUE(context().output("y").ok());
}

}  // namespace
}  // namespace mini_infer
