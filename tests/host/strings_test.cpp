// Strings, maps and packed integers, as a C++ program gives and gets them.
#include <gmock/gmock.h>

#include "mini_infer/runtime/inference_plan.h"
#include "mini_infer/sdk/small_types.h"

namespace mini_infer {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

ExecutionContext context_for(const Graph& graph) {
  return InferencePlan::build(graph, {.pack_dirs = {STOCK_PACKS}}).value().create_context().value();
}

std::vector<std::string> texts_of(const Tensor& tensor) {
  std::vector<std::string> texts;
  for (const String string : tensor.elements<const String>()) {
    texts.emplace_back(string.view());
  }
  return texts;
}

TEST(Strings, AnOutputOutlastsItsInputAndItsContext) {
  const Graph graph{.inputs = {{"x", DataType::kString, {"n"}}},
                    .outputs = {"twice", "same"},
                    .nodes = {{"join", "", "StringConcat", 21, {"x", "x"}, {"twice"}},
                              {"pass", "", "Identity", 21, {"x"}, {"same"}}}};

  std::vector<Tensor> outputs;
  for (ExecutionContext context = context_for(graph); const char* word : {"é", "other"}) {
    context.set_input("x", Tensor::of_strings({2}, {word, ""}).value()).check();
    context.execute().check();
    outputs.push_back(context.output("twice").value());
    outputs.push_back(context.output("same").value());
  }

  EXPECT_THAT(texts_of(outputs[0]), ElementsAre("éé", ""));
  EXPECT_THAT(texts_of(outputs[1]), ElementsAre("é", ""));
  EXPECT_THAT(texts_of(outputs[2]), ElementsAre("otherother", ""));
}

TEST(Strings, TheyMustFillTheShape) {
  EXPECT_THAT(Tensor::of_strings({3}, {"a"}).status().message(), HasSubstr("do not fill"));
}

TEST(Maps, AMapIsItsKeysAndItsValues) {
  const Graph graph{.inputs = {{.name = "x",
                                .dtype = DataType::kString,
                                .shape = {""},
                                .kind = ValueKind::kInt64Map}},
                    .outputs = {"y"},
                    .nodes = {{"cast", "ai.onnx.ml", "CastMap", 1, {"x"}, {"scores"}},
                              {"zip",
                               "ai.onnx.ml",
                               "ZipMap",
                               1,
                               {"scores"},
                               {"y"},
                               {{"classlabels_strings", std::vector<std::string>{"no", "yes"}}}}}};
  ExecutionContext context = context_for(graph);

  const Tensor keys = Tensor::create(DataType::kInt64, {2}).value();
  std::ranges::copy(std::array{9, 4}, keys.elements<int64_t>().begin());
  const Tensor values = Tensor::of_strings({2}, {"0.75", "0.25"}).value();

  EXPECT_THAT(
      context.set_input("x", Container{ValueKind::kInt64Map, DataType::kString, {keys}}).message(),
      HasSubstr("keys, and their values"));
  context.set_input("x", Container{ValueKind::kInt64Map, DataType::kString, {keys, values}})
      .check();
  context.execute().check();

  const auto maps = std::get<Container>(context.output_value("y").value());
  EXPECT_EQ(maps.kind, ValueKind::kStringMap);
  EXPECT_THAT(texts_of(maps.items[0]), ElementsAre("no", "yes"));
  EXPECT_THAT(maps.items[1].shape(), ElementsAre(1, 2));
  EXPECT_EQ(maps.items[1].elements<const float>()[1], 0.75F);
}

TEST(SmallTypes, ElementsShareBytes) {
  const Graph graph{.inputs = {{"x", DataType::kInt4, {3}}},
                    .outputs = {"y"},
                    .nodes = {{"cast", "", "Cast", 25, {"x"}, {"y"}, {{"to", int64_t{MI_INT2}}}}}};
  ExecutionContext context = context_for(graph);

  const Tensor x = Tensor::create(DataType::kInt4, {3}).value();
  ASSERT_EQ(x.bytes(), 2);
  std::memcpy(x.data(), "\xf1\x0e", 2);  // 1, -1, -2
  context.set_input("x", x).check();
  context.execute().check();

  const Tensor y = context.output("y").value();
  ASSERT_EQ(y.bytes(), 1);
  EXPECT_EQ(sdk::read_small(y.dtype(), y.data(), 0), 1);
  EXPECT_EQ(sdk::read_small(y.dtype(), y.data(), 1), -1);
  EXPECT_EQ(sdk::read_small(y.dtype(), y.data(), 2), -2);
}

}  // namespace
}  // namespace mini_infer
