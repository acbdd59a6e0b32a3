// What an ExecutionContext promises, on the CPU and on a device with memory of its own.
#include <gmock/gmock.h>

#include <numeric>
#include <thread>

#include "mini_infer/runtime/inference_plan.h"

namespace mini_infer {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Tensor floats(const std::vector<float>& values) {
  Tensor tensor = Tensor::create(DataType::kFloat32, {std::ssize(values)}).value();
  std::copy(values.begin(), values.end(), tensor.elements<float>().begin());
  return tensor;
}

// y = relu(x * x + z)
Graph small_graph() {
  return {.inputs = {{"x", DataType::kFloat32, {"n"}}, {"z", DataType::kFloat32, {"n"}}},
          .outputs = {"y"},
          .nodes = {{"square", "", "Mul", 21, {"x", "x"}, {"a"}},
                    {"add", "", "Add", 21, {"a", "z"}, {"b"}},
                    {"relu", "", "Relu", 21, {"b"}, {"y"}}}};
}

class Context : public testing::TestWithParam<const char*> {
 protected:
  EngineConfig config{.device = {GetParam()}, .pack_dirs = {STOCK_PACKS, TOY_PACKS}};
  InferencePlan plan = InferencePlan::build(small_graph(), config).value();
  ExecutionContext context = plan.create_context().value();

  bool has_device() const { return !config.device.is_cpu(); }

  Tensor run(const Tensor& x, const Tensor& z) {
    context.set_input("x", x).check();
    context.set_input("z", z).check();
    context.execute().check();
    return context.output("y").value();
  }

  Tensor moved(const Tensor& tensor, const std::shared_ptr<Allocator>& allocator) const {
    Tensor copy = Tensor::create(tensor.dtype(), tensor.shape(), allocator).value();
    plan.backend()->copy_tensor(copy, tensor).check();
    plan.backend()->synchronize().check();
    return copy;
  }

  std::vector<float> values(const Tensor& tensor) const {
    const Tensor copy = moved(tensor, Allocator::host());
    return {copy.elements<float>().begin(), copy.elements<float>().end()};
  }
};

INSTANTIATE_TEST_SUITE_P(Devices, Context, testing::Values("cpu", "toy"),
                         [](const auto& device) { return device.param; });

TEST_P(Context, NoRunChangesAnInputOrAnEarlierOutput) {
  const Tensor x = floats({2, 3});
  std::vector<Tensor> outputs;
  for (const float z : {1.0F, 2.0F, 3.0F, 4.0F}) {
    outputs.push_back(run(x, floats({z, -20})));
  }

  EXPECT_THAT(values(x), ElementsAre(2, 3));
  for (int index = 0; index < 4; ++index) {
    EXPECT_THAT(values(outputs[index]), ElementsAre(5 + index, 0));
  }
}

TEST_P(Context, AnOutputThatIsLetGoIsUsedAgain) {
  const void* first = run(floats({1}), floats({1})).data();
  EXPECT_EQ(run(floats({2}), floats({2})).data(), first);
}

TEST_P(Context, AnOutputCanBeTheNextInput) {
  Tensor x = floats({1, 0});
  for (int turn = 0; turn < 3; ++turn) {
    x = run(x, floats({1, 0}));
  }
  EXPECT_THAT(values(x), ElementsAre(26, 0));
}

TEST_P(Context, ARepeatedRunIsOneRecording) {
  for (int turn = 0; turn < 4; ++turn) {
    const auto x = static_cast<float>(turn);
    EXPECT_THAT(values(run(floats({x}), floats({1}))), ElementsAre(x * x + 1));
  }
  EXPECT_EQ(context.last_run().recordings, has_device() ? 1 : 0);
  EXPECT_EQ(context.last_run().unrecorded_steps == 0, has_device());
}

TEST_P(Context, DeviceInputsThatMoveStillReplay) {
  context.keep_outputs_on_device(true);

  std::vector<Tensor> kept;
  for (int turn = 0; turn < 5; ++turn) {
    const auto x = static_cast<float>(turn);
    const Tensor input = kept.emplace_back(moved(floats({x}), plan.backend()));
    const Tensor y = kept.emplace_back(run(input, input));
    EXPECT_EQ(y.device(), config.device);
    EXPECT_THAT(values(y), ElementsAre(x * x + x));
  }
  EXPECT_EQ(context.last_run().recordings, has_device() ? 1 : 0);
}

TEST_P(Context, BoundTensorsAreUsedInPlace) {
  const std::array xs = {moved(floats({1, 2}), plan.backend()),
                         moved(floats({3, 4}), plan.backend())};
  const std::array ys = {moved(floats({0, 0}), plan.backend()),
                         moved(floats({0, 0}), plan.backend())};

  // With no room beside the weights, neither could be copied through the context's own memory.
  config.memory_limit = 12;
  Graph graph = small_graph();
  graph.constants.emplace("c", Constant::of(floats({1, 2})));
  graph.nodes = {{"add", "", "Add", 21, {"x", "c"}, {"y"}}};
  context = InferencePlan::build(graph, config).value().create_context().value();

  for (int turn = 0; turn < 20; ++turn) {
    context.bind_output("y", ys[turn % 2]).check();
    EXPECT_EQ(run(xs[turn % 2], xs[0]).data(), ys[turn % 2].data());
  }
  EXPECT_THAT(values(ys[0]), ElementsAre(2, 4));
  EXPECT_THAT(values(ys[1]), ElementsAre(4, 6));
  EXPECT_EQ(context.last_run().recordings, has_device() ? 1 : 0);
}

TEST_P(Context, AnOutputCanBeBoundToAnInput) {
  const Tensor z = moved(floats({1, 2}), plan.backend());
  context.bind_output("y", z).check();
  run(floats({3, 4}), z);
  EXPECT_THAT(values(z), ElementsAre(10, 18));
}

TEST_P(Context, NoTwoOutputsShareMemory) {
  Graph graph = small_graph();
  graph.nodes.push_back({"flatten", "", "Flatten", 21, {"y"}, {"view"}});
  graph.nodes.push_back({"same", "", "Identity", 21, {"y"}, {"twin"}});
  graph.nodes.push_back({"join", "", "Concat", 21, {"a", "y"}, {"whole"}, {{"axis", int64_t{0}}}});
  graph.outputs = {"y", "view", "twin", "whole"};
  context = InferencePlan::build(graph, config).value().create_context().value();

  std::ranges::fill(run(floats({2}), floats({1})).elements<float>(), -1);
  context.output("twin").value().elements<float>()[0] += 1;
  EXPECT_THAT(values(context.output("view").value()), ElementsAre(5));
  EXPECT_THAT(values(context.output("twin").value()), ElementsAre(6));
  EXPECT_THAT(values(context.output("whole").value()), ElementsAre(4, 5));
}

TEST_P(Context, ABoundOutputIsWrittenAndMustFit) {
  const Tensor y = moved(floats({0, 0}), plan.backend());
  context.bind_output("y", y).check();
  run(floats({1, 2}), floats({1, 1}));
  EXPECT_THAT(values(y), ElementsAre(2, 5));

  context.set_input("x", floats({1})).check();
  context.set_input("z", floats({1})).check();
  EXPECT_THAT(context.execute().message(),
              HasSubstr("'y' is float32[1], but is bound to float32[2]"));
}

TEST_P(Context, MoreShapesThanItKeeps) {
  for (int turn = 0; turn < 300; ++turn) {
    std::vector<float> x(turn * 37 % 101);
    std::iota(x.begin(), x.end(), 1.0F);

    const std::vector<float> y = values(run(floats(x), floats(x)));
    ASSERT_EQ(y.size(), x.size());
    for (size_t index = 0; index < x.size(); ++index) {
      ASSERT_EQ(y[index], x[index] * x[index] + x[index]);
    }
  }
}

TEST_P(Context, RunsAgainAfterEachKindOfFailure) {
  EXPECT_THAT(context.execute().message(), HasSubstr("the input 'x' is not set"));
  EXPECT_THAT(context.output("y").status().message(), HasSubstr("before a run had succeeded"));
  EXPECT_THAT(context.set_input("w", floats({1})).message(),
              HasSubstr("no input 'w' (it has x, z)"));
  EXPECT_THAT(context.set_input("x", Tensor::create(DataType::kInt64, {1}).value()).message(),
              HasSubstr("must be float32[n], but is int64[1]"));

  context.set_input("x", floats({1, 2, 3})).check();
  context.set_input("z", floats({1, 2})).check();
  EXPECT_THAT(context.execute().message(), HasSubstr("'n' is 3 in the input 'x' and 2 in 'z'"));

  context.set_input("z", floats({1, 2, 3})).check();
  context.set_cancellation([] { return true; });
  EXPECT_EQ(context.execute().code(), StatusCode::kCancelled);
  context.set_cancellation({});

  EXPECT_THAT(values(run(floats({3}), floats({1}))), ElementsAre(10));
  context.release_memory();
  EXPECT_THAT(values(run(floats({4}), floats({1}))), ElementsAre(17));
}

TEST_P(Context, AStateGoesFromOneContextToAnother) {
  config.state = {{"y", "z"}};
  const InferencePlan carrying = InferencePlan::build(small_graph(), config).value();
  std::array contexts = {carrying.create_context().value(), carrying.create_context().value()};
  State state = carrying.create_state();

  for (int turn = 0; turn < 40; ++turn) {
    contexts[turn % 2].set_input("x", floats({1, 2})).check();
    contexts[turn % 2].execute(state).check();
  }
  EXPECT_THAT(values(state.get("z").value()), ElementsAre(40, 160));
  EXPECT_EQ(contexts[1].last_run().recordings, has_device() ? 1 : 0);
  EXPECT_THAT(contexts[1].output("y").status().message(), HasSubstr("has gone into the state"));
}

TEST_P(Context, AStateIsInUseWhileItRuns) {
  config.state = {{"y", "z"}};
  const InferencePlan carrying = InferencePlan::build(small_graph(), config).value();
  State state = carrying.create_state();
  context = carrying.create_context().value();
  context.set_input("x", floats({3})).check();
  context.execute(state).check();

  context.set_cancellation([&] {
    EXPECT_THAT(state.reset().message(), HasSubstr("the state is in use"));
    return true;
  });
  EXPECT_EQ(context.execute(state).code(), StatusCode::kCancelled);
  EXPECT_THAT(values(state.get("z").value()), ElementsAre(9));
}

TEST_P(Context, AMemoryLimitRefusesOnlyTheRunsThatPassIt) {
  config.memory_limit = 4096;
  context = InferencePlan::build(small_graph(), config).value().create_context().value();

  const Tensor large = floats(std::vector<float>(5000));
  context.set_input("x", large).check();
  context.set_input("z", large).check();
  EXPECT_EQ(context.execute().code(), StatusCode::kOutOfMemory);
  EXPECT_THAT(values(run(floats({3}), floats({1}))), ElementsAre(10));
}

TEST_P(Context, StepsCanBeTimedAndObserved) {
  run(floats({3}), floats({1}));
  const RunTimes times = context.execute_timed(true).value();
  ASSERT_EQ(times.step_seconds.size(), plan.steps().size());
  EXPECT_THAT(times.step_shapes.back(), testing::Each(Shape{1}));

  std::vector<float> seen;
  context
      .execute_observed([&](size_t /*step*/, const std::vector<Tensor>& outputs) {
        seen.push_back(outputs.at(0).elements<float>()[0]);
      })
      .check();
  ASSERT_EQ(seen.size(), plan.steps().size());
  EXPECT_EQ(seen.back(), 10);
}

TEST_P(Context, EightThreadsShareOnePlan) {
  std::vector<std::jthread> threads(8);
  for (size_t thread = 0; thread < threads.size(); ++thread) {
    threads[thread] = std::jthread([&, x = static_cast<float>(thread)] {
      ExecutionContext own = plan.create_context().value();
      for (int turn = 0; turn < (has_device() ? 20 : 1250); ++turn) {
        const Tensor input = floats(std::vector<float>(1 + turn % 7, x));
        own.set_input("x", input).check();
        own.set_input("z", input).check();
        own.execute().check();
        ASSERT_EQ(own.output("y").value().elements<float>().back(), x * x + x);
      }
    });
  }
}

TEST_P(Context, APluginRunsAlone) {
  const Node node{"add", "", "Add", 21, {"a", "b"}, {"sum"}};
  const StandalonePlugin plugin =
      PluginRegistry::load(config).value().create_plugin(node, config.device).value();
  EXPECT_THAT(values(plugin.enqueue({floats({1, 2}), floats({3, 4})}).value().at(0)),
              ElementsAre(4, 6));
}

}  // namespace
}  // namespace mini_infer
