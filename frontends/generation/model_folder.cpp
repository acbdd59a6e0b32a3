#include "frontends/generation/model_folder.h"

#include <set>

#include "frontends/generation/settings_file.h"
#include "host/core/error.h"
#include "host/core/text.h"

namespace mini_infer::generation {
namespace {

namespace fs = std::filesystem;

// For a model that states none, as those with relative positions need not.
constexpr int64_t kUnstatedContext = 2048;
constexpr int64_t kLongestContext = int64_t{1} << 24;
constexpr int64_t kMostLayers = 4096;

// The better first. A variant's name goes on after these, as model_q4.onnx does.
constexpr std::array<std::string_view, 3> kDecoderStems = {"model", "decoder_model_merged",
                                                           "decoder_with_past_model"};

std::optional<fs::path> find_plain_decoder(const fs::path& folder) {
  for (const fs::path& place : {folder, folder / "onnx"}) {
    for (const std::string_view stem : kDecoderStems) {
      if (fs::path file = place / fmt::format("{}.onnx", stem); fs::exists(file)) {
        return file;
      }
    }
  }
  return std::nullopt;
}

// For each decoder's stem, the variants that the folder has.
fs::path find_variant(const fs::path& folder) {
  std::set<fs::path> files;
  for (const fs::path& place : {folder, folder / "onnx"}) {
    std::error_code no_such_folder;
    for (const fs::path& file : fs::directory_iterator(place, no_such_folder)) {
      if (file.extension() == ".onnx") {
        files.insert(file);
      }
    }
  }
  if (files.empty()) {
    refuse("it holds no ONNX file: export the model first, as docs/generate.md shows");
  }

  for (const std::string_view stem : kDecoderStems) {
    std::set<fs::path> variants = files;
    std::erase_if(variants, [&](const fs::path& file) {
      return !file.filename().string().starts_with(stem);
    });
    if (!variants.empty()) {
      files = std::move(variants);
      break;
    }
  }
  if (files.size() > 1) {
    refuse("name one of its decoders: {}",
           join(files, ", ", [](const fs::path& file) { return file.string(); }));
  }
  return *files.begin();
}

// The files that belong to a decoder end as its name does. A download may mix variants, so the
// plain one will do too.
void find_companions(const fs::path& decoder, ModelFolder& model) {
  const std::string name = decoder.filename();
  for (const std::string_view stem :
       {"decoder_model_merged", "decoder_with_past_model", "decoder_model"}) {
    if (!name.starts_with(stem)) {
      continue;
    }

    const auto companion = [&](std::string_view other) -> std::string {
      for (const std::string& ending : {name.substr(stem.size()), std::string(".onnx")}) {
        const fs::path file = decoder.parent_path() / fmt::format("{}{}", other, ending);
        if (fs::exists(file)) {
          return file;
        }
      }
      return "";
    };

    model.encoder = companion("encoder_model");
    const std::string with_past = companion("decoder_with_past_model");
    if (stem != "decoder_model_merged" && !with_past.empty()) {
      model.decoder = with_past;
      model.first_decoder = companion("decoder_model");
    }
    return;
  }
}

// A later file overrides an earlier one. A folder that does not sample may still say how, for those
// who give a temperature.
void read_sampling(const std::vector<SettingsFile>& files, GenerationOptions& options) {
  bool samples = false;
  double temperature = 1;
  std::optional<int64_t> top_k;
  for (const SettingsFile& file : files) {
    file.read("do_sample", samples);
    file.read("temperature", temperature);
    file.read("top_k", top_k);
    file.read("top_p", options.top_p);
    file.read("repetition_penalty", options.repetition_penalty);
  }

  // Transformers does not save its own default, and onnxruntime-genai says "greedy" with a 1.
  constexpr int64_t kTransformersTopK = 50;
  options.temperature = samples ? temperature : 0;
  if (samples) {
    options.top_k = top_k.value_or(kTransformersTopK);
  } else if (top_k != 1) {
    options.top_k = top_k.value_or(0);
  }
}

// Older models keep in config.json what newer ones have in generation_config.json.
void read_generation_config(const SettingsFile& file, ModelFolder& model) {
  GenerationOptions& options = model.defaults;
  file.read("max_new_tokens", options.max_new_tokens);
  file.read("min_new_tokens", options.min_new_tokens);
  file.read("eos_token_id", options.stop_tokens);
  file.read("suppress_tokens", options.suppressed_tokens);
  file.read("begin_suppress_tokens", options.first_suppressed_tokens);

  std::vector<int64_t> start;
  std::vector<int64_t> forced;
  file.read("decoder_start_token_id", start);
  file.read("forced_bos_token_id", forced);
  if (!start.empty()) {
    model.start_tokens = std::move(start);
    model.start_tokens.insert(model.start_tokens.end(), forced.begin(), forced.end());
  }
}

void read_architecture(const SettingsFile& file, ModelFolder& model) {
  for (const char* key :
       {"n_positions", "max_seq_len", "max_position_embeddings", "max_target_positions"}) {
    file.read(key, model.context_length);
  }
  file.read("vocab_size", model.vocabulary_size);
  file.read("head_dim", model.head_size);
}

std::string with_layer(std::string pattern, int64_t layer) {
  const size_t place = pattern.find("%d");
  return place == std::string::npos ? pattern : pattern.replace(place, 2, std::to_string(layer));
}

void read_genai_names(const SettingsFile& decoder, PortNames& names) {
  const SettingsFile inputs = decoder.section("inputs");
  const SettingsFile outputs = decoder.section("outputs");
  inputs.read("input_ids", names.tokens);
  inputs.read("attention_mask", names.mask);
  inputs.read("position_ids", names.positions);
  outputs.read("logits", names.logits);

  int64_t layers = 0;
  decoder.read("num_hidden_layers", layers);
  for (const char* part : {"key", "value"}) {
    std::string past;
    std::string present;
    inputs.read(fmt::format("past_{}_names", part), past);
    outputs.read(fmt::format("present_{}_names", part), present);
    for (int64_t layer = 0; layer < std::min(layers, kMostLayers); ++layer) {
      names.present_of_past[with_layer(past, layer)] = with_layer(present, layer);
    }
  }
}

void read_genai_config(const SettingsFile& file, ModelFolder& model) {
  const SettingsFile about = file.section("model");
  about.read("context_length", model.context_length);
  about.read("vocab_size", model.vocabulary_size);
  about.read("eos_token_id", model.defaults.stop_tokens);

  const SettingsFile decoder = about.section("decoder");
  decoder.read("head_size", model.head_size);
  read_genai_names(decoder, model.names);

  std::string name;
  decoder.read("filename", name);
  if (!name.empty()) {
    model.decoder = fs::path(model.path) / name;
  }
}

void read_settings(ModelFolder& model) {
  const fs::path folder = model.path;
  const SettingsFile config(folder / "config.json");
  const SettingsFile generation(folder / "generation_config.json");
  const SettingsFile genai(folder / "genai_config.json");
  if (config.is_empty() && genai.is_empty()) {
    refuse("{} has neither config.json nor genai_config.json, which describe a language model",
           model.path);
  }

  model.context_length = kUnstatedContext;
  for (const SettingsFile& file : {config.section("text_config"), config}) {
    read_architecture(file, model);
    read_generation_config(file, model);
  }
  read_generation_config(generation, model);
  read_genai_config(genai, model);
  read_sampling({config, generation, genai.section("search")}, model.defaults);

  if (model.context_length < 2 || model.context_length > kLongestContext) {
    refuse("{}: the context has {} tokens, but must have 2 to {}", model.path, model.context_length,
           kLongestContext);
  }
}

// Links are not followed, since in a hub's cache a file leads out of its folder.
fs::path folder_of_file(const fs::path& file) {
  const fs::path folder = fs::absolute(file).parent_path();
  return folder.filename() == "onnx" && !fs::exists(folder / "config.json") &&
                 !fs::exists(folder / "genai_config.json")
             ? folder.parent_path()
             : folder;
}

}  // namespace

ModelFolder read_model_folder(const std::string& path) {
  if (!fs::exists(path)) {
    refuse("{} does not exist", path);
  }

  const bool is_folder = fs::is_directory(path);
  ModelFolder model{.path = is_folder ? path : folder_of_file(path).string()};
  read_settings(model);

  if (!is_folder) {
    model.decoder = path;
  } else if (model.decoder.empty()) {
    const std::optional<fs::path> plain = find_plain_decoder(path);
    model.decoder =
        plain ? *plain : with_context([&] { return path; }, [&] { return find_variant(path); });
  }
  find_companions(model.decoder, model);
  return model;
}

}  // namespace mini_infer::generation
