// BERT's first layer: the normalised sum of a word's, a position's and a segment's embedding.
#include "plugin_packs/common/onnx/normalization.h"
#include "plugin_packs/microsoft_ops/translation.h"

namespace mini_infer::microsoft_ops {
namespace {

// The quantised form has no position ids. In their place come a scale for each of the five weights,
// and then a zero point for each.
struct EmbedParam {
  enum Input {
    kWordIds,
    kSegmentIds,
    kWords,
    kPositions,
    kSegments,
    kGamma,
    kBeta,
    kMask,
    kPositionIds,
    kScaleOfWords = kPositionIds,
    kZeroPointOfWords = kScaleOfWords + 5
  };
  enum Output { kResult, kLengths, kSum };

  float epsilon = 1e-12F;
  int64_t mask_index_type = 1;  // 0 says that nothing reads the lengths.

  void fields(Fields& field) {
    field("epsilon", epsilon);
    field("mask_index_type", mask_index_type);
  }
};

bool has_quantized_tables(Node node) {
  return node.is("QEmbedLayerNormalization", kDomain);
}

void infer_embedding(ShapeContext& node, const EmbedParam& /*param*/) {
  using enum EmbedParam::Input;
  require_inputs(node, {kWords, kPositions, kGamma, kBeta});
  require_rank(node, kWordIds, 2);
  for (const int table : {kWords, kPositions, kSegments}) {
    require_rank(node, table, 2);
  }
  require(static_cast<bool>(node.input(kSegmentIds)) == static_cast<bool>(node.input(kSegments)),
          "segment ids and their embeddings must be given together");

  const Value ids = node.input(kWordIds);
  const DataType dtype = node.input(has_quantized_tables(node) ? kScaleOfWords : kWords).dtype();
  const Shape shape = {ids.dim(0), ids.dim(1), node.input(kWords).dim(1)};
  node.set_output(EmbedParam::kResult, dtype, shape);
  node.set_output(EmbedParam::kLengths, DataType::kInt32, {ids.dim(0)});
  node.set_output(EmbedParam::kSum, dtype, shape);
}

// The number of ones in each row of the mask, and 0 without a mask.
Value text_lengths(Node node, Builder& build) {
  const Value mask = node.input(EmbedParam::kMask);
  if (!mask) {
    return build.expand(build.scalar(0, DataType::kInt32), {node.output().dim(0)});
  }
  const Value ones = build.cast(build.op("Equal", mask, 1), DataType::kFloat32);
  return build.reduce("ReduceSum", ones, {1}, false);
}

void translate_embedding(Node node, Builder& build) {
  using enum EmbedParam::Input;
  const bool is_quantized = has_quantized_tables(node);

  // Rows are picked first, so that a quantised table stays in bytes.
  const auto weights = [&](int input, Value ids = {}) {
    const Value stored = ids ? build.op("Gather", {node.input(input), ids}) : node.input(input);
    const int place = input - kWords;
    return is_quantized ? build.op("DequantizeLinear", {stored, node.input(kScaleOfWords + place),
                                                        node.input(kZeroPointOfWords + place)})
                        : stored;
  };

  const bool has_position_ids = !is_quantized && node.input(kPositionIds);
  const Value position_ids =
      has_position_ids ? node.input(kPositionIds) : build.range(node.output().dim(1));

  Value sum = build.add(weights(kWords, node.input(kWordIds)), weights(kPositions, position_ids));
  if (node.input(kSegments)) {
    sum = build.add(sum, weights(kSegments, node.input(kSegmentIds)));
  }

  const LayerNormParam param{.epsilon = node.param<EmbedParam>().epsilon};
  build.replace(node.output(),
                build.op("LayerNormalization", {sum, weights(kGamma), weights(kBeta)}, param));
  build.replace(node.output(EmbedParam::kLengths), text_lengths(node, build));
  build.replace(node.output(EmbedParam::kSum), sum);
}

REGISTER_OPERATOR("EmbedLayerNormalization", infer_embedding, translate_embedding)
    .inputs(1, 9)
    .outputs(1, 3);
REGISTER_OPERATOR("QEmbedLayerNormalization", infer_embedding, translate_embedding)
    .inputs(1, 18)
    .outputs(2);

}  // namespace
}  // namespace mini_infer::microsoft_ops
