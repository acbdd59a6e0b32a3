#include "frontends/generation/decoder_graph.h"

#include "frontends/generation/graph_traits.h"
#include "host/core/error.h"
#include "mini_infer/importers/onnx_parser.h"

namespace mini_infer::generation {
namespace {

constexpr std::string_view kPastPrefix = "past_key_values.";

// A merged decoder is an If on this, with the two graphs as its branches.
constexpr const char* kHasPastInput = "use_cache_branch";

template <class T>
Constant filled(const Shape& shape, T value) {
  const Tensor tensor = Tensor::create(sdk::kDataTypeOf<T>, shape).value();
  std::ranges::fill(tensor.elements<T>(), value);
  return Constant::of(tensor);
}

void fix_input(Graph& graph, const std::string& name, Constant value) {
  if (std::erase_if(graph.inputs, [&](const TensorInfo& input) { return input.name == name; })) {
    graph.constants[name] = std::move(value);
  }
}

template <class T>
void fix_scalar_input(Graph& graph, const std::string& name, T value) {
  if (const TensorInfo* input = find_input(graph, name)) {
    fix_input(graph, name, filled(Shape(input->shape.size(), 1), value));
  }
}

// Exporters reuse names for sizes that differ, and invent new ones for sizes that do not.
void name_open_sizes(TensorInfo& input, const std::vector<std::string>& names) {
  if (input.shape.size() != names.size()) {
    refuse("the input '{}' is {}, but must have {} axes", input.name, to_string(input),
           names.size());
  }
  for (size_t axis = 0; axis < names.size(); ++axis) {
    if (std::holds_alternative<std::string>(input.shape[axis])) {
      input.shape[axis] = names[axis];
    }
  }
}

std::optional<std::string> present_name(const std::string& input, const PortNames& names) {
  if (const auto found = names.present_of_past.find(input); found != names.present_of_past.end()) {
    return found->second;
  }
  return input.starts_with(kPastPrefix)
             ? std::optional("present." + input.substr(kPastPrefix.size()))
             : std::nullopt;
}

void add_cache(TensorInfo& input, const std::string& present, const ModelFolder& folder,
               DecoderTraits& traits) {
  const bool is_encoders = input.name.find(".encoder.") != std::string::npos;
  name_open_sizes(input, {"batch", "heads", is_encoders ? "source" : "past", "head_size"});
  if (folder.head_size > 0 && std::holds_alternative<std::string>(input.shape[3])) {
    input.shape[3] = folder.head_size;
  }

  const auto* heads = std::get_if<int64_t>(&input.shape[1]);
  const auto* head_size = std::get_if<int64_t>(&input.shape[3]);
  if (heads == nullptr || head_size == nullptr ||
      (!is_encoders && std::holds_alternative<int64_t>(input.shape[2]))) {
    refuse(
        "the cache '{}' is {}, but must be [batch, heads, length, head size], with fixed heads "
        "and an open length",
        input.name, to_string(input));
  }
  (is_encoders ? traits.encoder_caches : traits.caches)
      .push_back({input.name, present, input.dtype, *heads, *head_size});
}

void sort_inputs(Graph& graph, const ModelFolder& folder, DecoderTraits& traits) {
  const std::map<std::string, std::vector<std::string>> known = {
      {folder.names.tokens, {"batch", "length"}},
      {folder.names.positions, {"batch", "length"}},
      {folder.names.mask, {"batch", "total"}},
      {"token_type_ids", {"batch", "length"}},
      {"cache_position", {"length"}},
      {"encoder_hidden_states", {"batch", "source", "width"}},
      {"encoder_attention_mask", {"batch", "source"}}};

  for (TensorInfo& input : graph.inputs) {
    if (const auto axes = known.find(input.name); axes != known.end()) {
      name_open_sizes(input, axes->second);
    } else if (const auto present = present_name(input.name, folder.names)) {
      add_cache(input, *present, folder, traits);
    } else if (!input.default_value) {
      refuse("it has the input '{}', which is no part of generating text", input.name);
    }
  }
  if (find_input(graph, folder.names.tokens) == nullptr) {
    refuse("it has no input '{}'", folder.names.tokens);
  }
}

int64_t vocabulary_size(const Graph& graph, const ModelFolder& folder) {
  for (const TensorInfo& output : graph.declared_outputs) {
    if (output.name == folder.names.logits && !output.shape.empty() &&
        std::holds_alternative<int64_t>(output.shape.back())) {
      return std::get<int64_t>(output.shape.back());
    }
  }
  if (folder.vocabulary_size <= 0) {
    refuse("neither its logits nor a vocab_size in its settings tell how many tokens there are");
  }
  return folder.vocabulary_size;
}

// Only the last position's logits are read, so the planner moves this Slice before their product.
void add_token_choice(Graph& graph, const std::string& logits) {
  const std::string last = "mini_infer.last_logits";
  graph.nodes.push_back({.name = last,
                         .op_type = "Slice",
                         .inputs = {logits},
                         .outputs = {last},
                         .fields = {{"starts", std::vector<int64_t>{-1}},
                                    {"ends", std::vector<int64_t>{INT64_MAX}},
                                    {"axes", std::vector<int64_t>{1}}}});
  graph.nodes.push_back({.name = kTokenOutput,
                         .domain = "mini_infer",
                         .op_type = "ChooseToken",
                         .inputs = {last, kSamplingInput, kPenalisedInput, kBannedInput},
                         .outputs = {kTokenOutput}});

  graph.inputs.push_back({kSamplingInput, DataType::kFloat64, {"batch", 5}});
  graph.inputs.push_back({kPenalisedInput, DataType::kInt32, {"batch", "penalised"}});
  graph.inputs.push_back({kBannedInput, DataType::kInt32, {"batch", "banned"}});
}

// What nobody reads is then not computed.
void keep_outputs(Graph& graph, const std::string& logits, const std::vector<CacheTensor>& caches) {
  const auto require_output = [&](const std::string& name) {
    if (std::ranges::find(graph.outputs, name) == graph.outputs.end()) {
      refuse("it has no output '{}'", name);
    }
  };

  std::vector<std::string> outputs = {kTokenOutput};
  require_output(logits);
  for (const CacheTensor& cache : caches) {
    require_output(cache.present);
    outputs.push_back(cache.present);
  }
  graph.outputs = std::move(outputs);
  graph.declared_outputs.clear();
}

DecoderGraph adapt(Graph graph, const ModelFolder& folder, bool has_past) {
  DecoderTraits traits{.names = folder.names, .vocabulary_size = vocabulary_size(graph, folder)};
  fix_scalar_input(graph, kHasPastInput, has_past);
  for (const char* name : {"num_logits_to_keep", "logits_to_keep"}) {
    fix_scalar_input(graph, name, int64_t{1});
  }

  sort_inputs(graph, folder, traits);
  find_traits(graph, traits);
  traits.reads_many_tokens =
      std::holds_alternative<std::string>(find_input(graph, folder.names.tokens)->shape[1]);
  add_token_choice(graph, folder.names.logits);
  return {std::move(graph), std::move(traits)};
}

DecoderGraph adapt_later(Graph graph, const ModelFolder& folder) {
  DecoderGraph later = adapt(std::move(graph), folder, /*has_past=*/true);
  if (later.traits.caches.empty()) {
    refuse(
        "it takes no past keys and values, and would read the whole text again for each token: "
        "export it with a task that ends in -with-past");
  }
  keep_outputs(later.graph, folder.names.logits, later.traits.caches);
  return later;
}

DecoderGraph adapt_first(Graph graph, const ModelFolder& folder, const DecoderTraits& later) {
  std::vector<CacheTensor> caches = later.caches;
  caches.insert(caches.end(), later.encoder_caches.begin(), later.encoder_caches.end());
  for (const CacheTensor& cache : caches) {
    fix_input(graph, cache.past,
              Constant::of(Tensor::create(cache.dtype, cache.shape(1, 0)).value()));
  }

  DecoderGraph first = adapt(std::move(graph), folder, /*has_past=*/false);
  keep_outputs(first.graph, folder.names.logits, caches);
  return first;
}

void require_encoder_parts(const ModelFolder& folder, bool has_first_decoder) {
  if (folder.encoder.empty() || !has_first_decoder) {
    refuse("{} needs {} beside it", folder.decoder,
           folder.encoder.empty() ? "encoder_model.onnx" : "decoder_model.onnx");
  }
  if (folder.start_tokens.empty()) {
    refuse("{}: neither config.json nor generation_config.json has a decoder_start_token_id",
           folder.path);
  }
}

}  // namespace

DecoderGraphs read_decoders(const ModelFolder& folder) {
  Graph graph = OnnxParser::parse_file(folder.decoder).value();
  DecoderGraphs graphs{
      with_context([&] { return folder.decoder; }, [&] { return adapt_later(graph, folder); })};

  const bool is_merged = find_input(graph, kHasPastInput) != nullptr;
  const bool has_first = is_merged || !folder.first_decoder.empty();
  if (!graphs.later.traits.encoder_caches.empty() || !folder.encoder.empty()) {
    require_encoder_parts(folder, has_first);
  }
  if (!has_first) {
    return graphs;
  }

  const std::string& path = is_merged ? folder.decoder : folder.first_decoder;
  if (!is_merged) {
    graph = OnnxParser::parse_file(path).value();
  }
  graphs.first = with_context([&] { return path; },
                              [&] { return adapt_first(graph, folder, graphs.later.traits); });

  // Such a graph was traced with one token, and may have left its causal mask out.
  DecoderTraits& later = graphs.later.traits;
  later.reads_many_tokens = false;
  if (std::exchange(later.has_buffers, false)) {
    later.can_batch = false;
  }
  return graphs;
}

}  // namespace mini_infer::generation
