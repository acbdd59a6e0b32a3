// The model and its sample images, for the examples. They run from the repository's root.
#pragma once

#include <mini_infer/mini_infer.h>

#include <algorithm>
#include <array>
#include <cstdio>

namespace mi = mini_infer;

namespace lenet5 {

constexpr std::array kSamples = {"trouser", "pullover", "sneaker", "bag", "ankle_boot"};
constexpr size_t kClasses = 10;

inline mi::Graph graph() {
  return mi::OnnxParser::parse_file("models/lenet5/lenet5.onnx").value();
}

// The sample images, again and again until the batch is full.
inline mi::Tensor batch(const mi::Graph& graph, int64_t size) {
  const mi::ImageReader reader =
      mi::ImageReader::create(graph.inputs.front(), {.mean = {0.286F}, .std = {0.353F}}).value();

  mi::Tensor images = mi::Tensor::create(mi::DataType::kFloat32, {size, 1, 28, 28}).value();
  auto end = images.elements<float>().begin();
  for (int64_t row = 0; row < size; ++row) {
    const std::string name = kSamples[row % kSamples.size()];
    const mi::Tensor image = reader.read("models/lenet5/samples/" + name + ".png").value();
    end = std::copy_n(image.elements<float>().begin(), image.size(), end);
  }
  return images;
}

// The best class of each of the first rows.
inline std::string classes(const mi::Tensor& logits) {
  std::string text;
  for (size_t row = 0; row < std::min(logits.size() / kClasses, kSamples.size()); ++row) {
    const auto scores = logits.elements<const float>().subspan(row * kClasses, kClasses);
    text += row > 0 ? " " : "";
    text += std::to_string(std::max_element(scores.begin(), scores.end()) - scores.begin());
  }
  return text;
}

inline int report(const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

}  // namespace lenet5
