// What a config's task means for its other settings.
#include <algorithm>

#include "frontends/config/words.h"
#include "frontends/importers/files.h"
#include "host/core/error.h"
#include "host/core/text.h"
#include "mini_infer/config/run_config.h"

namespace mini_infer {
namespace {

struct TaskKey {
  const char* name;
  bool is_set;
  std::vector<TaskKind> tasks;
};

const char* word_for(TaskKind task) {
  return words::kTasks.at(static_cast<size_t>(task));
}

bool is_ranked(const OutputConfig& output) {
  return output.top > 0 || output.softmax || !output.labels.empty();
}

std::vector<TaskKey> task_keys(const RunConfig& config) {
  using enum TaskKind;
  const DetectConfig& detect = config.detect;
  const TextConfig& text = config.text;

  return {
      {"labels", !config.labels.empty(), {kClassify, kDetect}},
      {"results", !config.results.empty(), {kClassify, kDetect, kEmbed, kRerank, kGenerate}},
      {"detector", detect.kind.has_value(), {kDetect}},
      {"min_score", detect.min_score.has_value(), {kDetect}},
      {"max_overlap", detect.max_overlap.has_value(), {kDetect}},
      {"draw", !detect.draw.empty(), {kDetect}},
      {"texts", !text.texts.empty(), {kEmbed, kRerank, kGenerate}},
      {"tokenizer", !text.tokenizer.empty(), {kEmbed, kRerank}},
      {"max_tokens", text.max_tokens > 0, {kEmbed, kRerank}},
      {"pooling", text.pooling.has_value(), {kEmbed}},
      {"normalize", text.normalize.has_value(), {kEmbed, kRerank}},
  };
}

// These tasks make their results themselves, and those of text their inputs too.
void check_own_tensors(const RunConfig& config, TaskKind task) {
  for (const auto& [name, output] : config.outputs) {
    if (is_ranked(output) || !output.file.empty()) {
      refuse("outputs.{}: the task {} takes its `labels` and `results` at the top level", name,
             word_for(task));
    }
  }
  for (const auto& [name, input] : config.inputs) {
    if (task != TaskKind::kDetect) {
      refuse("inputs.{}: the task {} makes its inputs from `texts`", name, word_for(task));
    }
    if (input.image.fit == Fit::kCrop) {
      refuse("inputs.{}.fit: a crop would lose what is at the edges: use letterbox or stretch",
             name);
    }
  }
  if (task != TaskKind::kEmbed && extension_of(config.results) == ".npy") {
    refuse("results: the task {} writes lines, so the file must end in .jsonl", word_for(task));
  }
}

}  // namespace

Status RunConfig::check_task() const {
  return capture([&] {
    for (const TaskKey& key : task_keys(*this)) {
      if (key.is_set && (!task || std::ranges::count(key.tasks, *task) == 0)) {
        refuse("`{}` needs a `task` of {}", key.name, join(key.tasks, " or ", word_for));
      }
    }
    if (task && task != TaskKind::kClassify) {
      check_own_tensors(*this, *task);
    }
  });
}

Status RunConfig::fetch_from_hub(const Fetch& fetch) {
  return capture([&] {
    std::vector<std::string*> paths = {&model, &text.tokenizer, &labels};
    for (auto& entry : outputs) {
      paths.push_back(&entry.second.labels);
    }
    for (std::string* path : paths) {
      if (is_on_the_hub(*path)) {
        *path = fetch(*path);
      }
    }
  });
}

ImageOptions RunConfig::image_options(const std::string& input) const {
  ImageOptions options = inputs.contains(input) ? inputs.at(input).image : ImageOptions();
  if (task == TaskKind::kDetect && !options.fit) {
    options.fit = Fit::kLetterbox;
  }
  return options;
}

std::string RunConfig::rank_an_output(const std::vector<std::string>& names) {
  const auto ranked =
      std::ranges::find_if(outputs, [](auto& one) { return is_ranked(one.second); });
  std::string chosen = ranked != outputs.end() ? ranked->first
                       : !outputs.empty()      ? outputs.begin()->first
                                               : names.at(0);

  OutputConfig& output = outputs[chosen];
  output.labels = labels.empty() ? output.labels : labels;
  output.file = results.empty() ? output.file : results;
  output.top = output.top > 0 ? output.top : OutputConfig::kDefaultTop;
  return chosen;
}

}  // namespace mini_infer
