#include "frontends/generation/request.h"

#include <cmath>

#include "host/core/error.h"

namespace mini_infer::generation {
namespace {

template <class Number>
void require_setting(bool holds, const char* name, Number value, const char* expected) {
  if (!holds) {
    refuse("{} is {}, but must be {}", name, value, expected);
  }
}

void check_options(const GenerationOptions& options) {
  const int64_t most = options.max_new_tokens.value_or(0);
  const double penalty = options.repetition_penalty;
  require_setting(most >= 0, "max_new_tokens", most, "0 or more");
  require_setting(options.min_new_tokens >= 0, "min_new_tokens", options.min_new_tokens,
                  "0 or more");
  require_setting(options.temperature >= 0 && std::isfinite(options.temperature), "temperature",
                  options.temperature, "finite, and 0 or more");
  require_setting(options.top_k >= 0, "top_k", options.top_k, "0 or more");
  require_setting(options.top_p >= 0 && options.top_p <= 1, "top_p", options.top_p, "from 0 to 1");
  require_setting(penalty > 0 && std::isfinite(penalty), "repetition_penalty", penalty,
                  "finite and positive");
}

void check_prompt(const std::vector<int64_t>& tokens, int64_t needed_after,
                  const ModelFolder& model) {
  if (tokens.empty()) {
    refuse("the prompt is empty");
  }
  if (std::ssize(tokens) + needed_after > model.context_length) {
    refuse("the prompt has {} tokens, and the model's context length is {}{}", tokens.size(),
           model.context_length, needed_after > 0 ? ", the new tokens included" : "");
  }
  for (const int64_t token : tokens) {
    if (token < 0 || token >= model.vocabulary_size) {
      refuse("the prompt has the token {}, but the model's vocabulary is 0 to {}", token,
             model.vocabulary_size - 1);
    }
  }
}

}  // namespace

Sequence start_sequence(const Prompt& prompt, const GenerationOptions& options,
                        const ModelFolder& model, const Encoder* encoder) {
  check_options(options);
  const auto kind = encoder != nullptr ? encoder->kind() : Generator::Encoder::kNone;
  if (prompt.features && kind != Generator::Encoder::kSound) {
    refuse("this model reads text, and no features of sound");
  }
  if (kind == Generator::Encoder::kText) {
    check_prompt(prompt.tokens, 0, model);
  }

  const bool starts_by_itself = kind == Generator::Encoder::kText ||
                                (kind == Generator::Encoder::kSound && prompt.tokens.empty());
  const std::vector<int64_t>& tokens = starts_by_itself ? model.start_tokens : prompt.tokens;
  check_prompt(tokens, 1, model);

  const int64_t size = std::ssize(tokens);
  const int64_t room = model.context_length - size;
  Sequence sequence{
      .tokens = tokens,
      .prompt_size = size,
      .most_tokens = size + std::min(room, options.max_new_tokens.value_or(room)),
      .encoder_input = encoder != nullptr ? encoder->input_of(prompt) : Tensor(),
      .options = options,
      .random = std::mt19937_64(options.seed ? *options.seed : std::random_device()())};
  sequence.draw_again();

  // A token that the model does not have is never chosen anyway.
  for (auto* list : {&sequence.options.stop_tokens, &sequence.options.suppressed_tokens,
                     &sequence.options.first_suppressed_tokens}) {
    std::erase_if(*list,
                  [&](int64_t token) { return token < 0 || token >= model.vocabulary_size; });
  }
  return sequence;
}

}  // namespace mini_infer::generation
