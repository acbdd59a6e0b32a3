#include "frontends/generation/encoder.h"

#include <cstring>

#include "host/core/error.h"
#include "mini_infer/importers/onnx_parser.h"

namespace mini_infer::generation {
namespace {

constexpr const char* kTextInput = "input_ids";
constexpr const char* kSoundInput = "input_features";

Graph read_encoder(const std::string& path) {
  Graph graph = OnnxParser::parse_file(path).value();
  graph.outputs.resize(std::min<size_t>(graph.outputs.size(), 1));
  return graph;
}

bool are_equal(const Tensor& first, const Tensor& second) {
  return first.shape() == second.shape() &&
         std::memcmp(first.data(), second.data(), first.bytes()) == 0;
}

template <class T>
Tensor converted(const Tensor& features) {
  const Tensor copy = Tensor::create(sdk::kDataTypeOf<T>, features.shape()).value();
  std::ranges::transform(features.elements<const float>(), copy.elements<T>().begin(),
                         [](float value) { return static_cast<T>(value); });
  return copy;
}

}  // namespace

Encoder::Encoder(const std::string& path, const EngineConfig& config,
                 const PluginRegistry& registry)
    : PlannedGraph(read_encoder(path), config, registry) {
  if (input(kTextInput) == nullptr && input(kSoundInput) == nullptr) {
    refuse("{} has neither the input '{}' nor '{}'", path, kTextInput, kSoundInput);
  }
}

Generator::Encoder Encoder::kind() const {
  return input(kTextInput) != nullptr ? Generator::Encoder::kText : Generator::Encoder::kSound;
}

Tensor Encoder::input_of(const Prompt& prompt) const {
  if (kind() == Generator::Encoder::kText) {
    const Tensor tokens = Tensor::create(DataType::kInt64, {1, std::ssize(prompt.tokens)}).value();
    std::ranges::copy(prompt.tokens, tokens.elements<int64_t>().begin());
    return tokens;
  }

  const Tensor& features = prompt.features;
  if (features.dtype() != DataType::kFloat32 || features.shape().size() != 3 ||
      features.shape()[0] != 1) {
    refuse(
        "this model listens to sound, so its prompt needs features as float32[1, bands, frames]");
  }
  return input(kSoundInput)->dtype == DataType::kFloat16 ? converted<Half>(features)
                                                         : converted<float>(features);
}

Tensor Encoder::encode(const Tensor& input, const Cancellation& is_cancelled) {
  if (last_input_ && are_equal(input, last_input_)) {
    return last_result_;
  }

  feed(kSoundInput, input);
  feed_integers(kTextInput, input.shape(),
                [&](int64_t /*row*/, int64_t column) { return input.elements<int64_t>()[column]; });
  feed_integers("attention_mask", {1, input.shape().back()}, [](int64_t, int64_t) { return 1; });
  run(nullptr, is_cancelled);

  last_result_ = context().output(plan().outputs().front().name).value();
  last_input_ = input;
  return last_result_;
}

}  // namespace mini_infer::generation
