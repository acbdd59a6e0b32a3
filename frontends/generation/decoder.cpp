#include "frontends/generation/decoder.h"

#include <algorithm>

#include "host/backends/device_backend.h"

namespace mini_infer::generation {
namespace {

std::vector<int64_t> banned_tokens(const Sequence& sequence) {
  const GenerationOptions& options = sequence.options;
  std::vector<int64_t> banned = options.suppressed_tokens;
  const auto ban = [&](const std::vector<int64_t>& tokens) {
    banned.insert(banned.end(), tokens.begin(), tokens.end());
  };

  if (sequence.new_tokens() == 0) {
    ban(options.first_suppressed_tokens);
  }
  if (sequence.new_tokens() < options.min_new_tokens) {
    ban(options.stop_tokens);
  }
  return banned;
}

// A device writes to pinned memory without a second copy.
Tensor pinned_tokens(const Shape& shape, DeviceBackend& backend) {
  const auto allocator = backend.device().is_cpu() ? Allocator::host() : backend.pinned_allocator();
  const Storage storage = Storage::allocate(shape[0] * sizeof(int64_t), allocator).value();
  return Tensor::create(DataType::kInt64, shape, storage).value();
}

}  // namespace

Decoder::Decoder(const DecoderGraph& graph, const EngineConfig& config,
                 const PluginRegistry& registry)
    : PlannedGraph(graph.graph, config, registry), traits_(graph.traits) {}

std::vector<int64_t> Decoder::choose(const Turn& turn, int64_t mask_width, State* state) {
  feed_tokens(turn, mask_width);
  feed_sampling(turn.sequences);

  if (const Shape shape = {std::ssize(turn.sequences)}; chosen_.shape() != shape) {
    chosen_ = pinned_tokens(shape, static_cast<DeviceBackend&>(*plan().backend()));
  }
  context().bind_output(kTokenOutput, chosen_).check();
  run(state, turn.is_cancelled);

  const std::span tokens = chosen_.elements<const int64_t>();
  return {tokens.begin(), tokens.end()};
}

void Decoder::feed_tokens(const Turn& turn, int64_t mask_width) {
  const int64_t rows = std::ssize(turn.sequences);
  const auto position = [&](int64_t row, int64_t column) {
    return turn.sequences[row]->cached + column;
  };
  const auto token = [&](int64_t row, int64_t column) {
    return turn.sequences[row]->tokens[position(row, column)];
  };
  const auto is_seen = [&](int64_t row, int64_t column) {
    const int64_t length = position(row, turn.count);
    return traits_.has_buffers ? column < length : column >= mask_width - length;
  };

  feed_integers(traits_.names.tokens, {rows, turn.count}, token);
  feed_integers(traits_.names.positions, {rows, turn.count}, position);
  feed_integers(traits_.names.mask, {rows, mask_width}, is_seen);
  feed_integers("cache_position", {turn.count}, position);
  feed_integers("token_type_ids", {rows, turn.count}, [](int64_t, int64_t) { return 0; });
}

void Decoder::feed_sampling(Sequences sequences) {
  const Tensor settings = Tensor::create(DataType::kFloat64, {std::ssize(sequences), 5}).value();
  auto next_setting = settings.elements<double>().begin();
  std::vector<std::span<const int64_t>> penalised;
  std::vector<std::vector<int64_t>> banned;

  for (const Sequence* sequence : sequences) {
    const GenerationOptions& options = sequence->options;
    const std::array row = {options.temperature, static_cast<double>(options.top_k), options.top_p,
                            options.repetition_penalty, sequence->draw};
    next_setting = std::ranges::copy(row, next_setting).out;

    penalised.emplace_back(sequence->tokens.data(),
                           options.repetition_penalty == 1 ? 0 : sequence->tokens.size());
    banned.push_back(banned_tokens(*sequence));
  }

  feed(kSamplingInput, settings);
  feed_lists(kPenalisedInput, penalised);
  feed_lists(kBannedInput, {banned.begin(), banned.end()});
}

void Decoder::feed_lists(const std::string& name,
                         const std::vector<std::span<const int64_t>>& lists) {
  int64_t longest = 0;
  for (const std::span<const int64_t> list : lists) {
    longest = std::max<int64_t>(longest, std::ssize(list));
  }
  feed_integers(name, {std::ssize(lists), rounded_length(longest)},
                [&](int64_t row, int64_t column) {
                  return column < std::ssize(lists[row]) ? lists[row][column] : -1;
                });
}

}  // namespace mini_infer::generation
