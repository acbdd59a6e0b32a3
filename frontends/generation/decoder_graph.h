// Finds out what an exported decoder takes and allows, and makes it choose its own next token.
#pragma once

#include "frontends/generation/model_folder.h"
#include "mini_infer/graph/graph.h"

namespace mini_infer::generation {

// The inputs and the output that are added to the graph. See the operator ChooseToken.
inline constexpr const char* kSamplingInput = "mini_infer.sampling";
inline constexpr const char* kPenalisedInput = "mini_infer.penalised";
inline constexpr const char* kBannedInput = "mini_infer.banned";
inline constexpr const char* kTokenOutput = "mini_infer.token";

// One layer's keys or values, as [batch, heads, length, head size].
struct CacheTensor {
  std::string past;
  std::string present;
  DataType dtype = DataType::kUndefined;
  int64_t heads = 0;
  int64_t head_size = 0;

  Shape shape(int64_t rows, int64_t length) const { return {rows, heads, length, head_size}; }
  size_t entry_bytes() const { return sdk::bytes_for(dtype, head_size); }
};

struct DecoderTraits {
  PortNames names;
  int64_t vocabulary_size = 0;

  std::vector<CacheTensor> caches;

  // The encoder's keys and values, which the first run makes and later ones only read.
  std::vector<CacheTensor> encoder_caches;

  // Each cache is a buffer with room to spare, and the mask only counts each row's entries.
  bool has_buffers = false;

  // The graph branches on the mask's width, as one does that has other angles for long texts.
  bool depends_on_length = false;

  // No row of a batch can change another's answer, whatever their lengths.
  bool can_batch = false;

  bool reads_many_tokens = false;
};

struct DecoderGraph {
  Graph graph;
  DecoderTraits traits;
};

struct DecoderGraphs {
  DecoderGraph later;
  std::optional<DecoderGraph> first;  // If the run that has no past needs a graph of its own.
};

DecoderGraphs read_decoders(const ModelFolder& folder);

}  // namespace mini_infer::generation
