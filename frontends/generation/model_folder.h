// A language model's folder, as onnxruntime-genai, Optimum or transformers.js lay it out.
#pragma once

#include "mini_infer/generator.h"

namespace mini_infer::generation {

// What the decoder calls its inputs and outputs. Only genai_config.json has other names.
struct PortNames {
  std::string tokens = "input_ids";
  std::string mask = "attention_mask";
  std::string positions = "position_ids";
  std::string logits = "logits";
  std::map<std::string, std::string> present_of_past;
};

struct ModelFolder {
  std::string path;

  std::string decoder;
  std::string first_decoder;  // If the prompt has a file of its own, which takes no past.
  std::string encoder;

  PortNames names;
  GenerationOptions defaults;
  std::vector<int64_t> start_tokens;  // Of a decoder that follows an encoder.
  int64_t context_length = 0;

  // These two are 0 where the folder does not say.
  int64_t vocabulary_size = 0;
  int64_t head_size = 0;
};

// The path is a folder, or a decoder's file in it or in its folder onnx.
ModelFolder read_model_folder(const std::string& path);

}  // namespace mini_infer::generation
