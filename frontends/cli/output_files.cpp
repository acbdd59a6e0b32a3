#include "frontends/cli/output_files.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "frontends/cli/stamps.h"
#include "frontends/importers/draft_file.h"
#include "frontends/importers/files.h"
#include "host/core/error.h"
#include "host/core/unicode.h"

namespace mini_infer::cli {
namespace {

std::string file_stem(std::string_view name) {
  constexpr size_t kLongestStem = 200;

  std::string stem;
  while (!name.empty() && stem.size() < kLongestStem) {
    const std::string_view before = name;
    const std::optional<char32_t> character = take_character(name);
    const bool is_plain = character && character != '/' && !is_control(*character);
    stem += is_plain ? before.substr(0, before.size() - name.size()) : "_";
  }
  return stem;
}

}  // namespace

std::vector<std::string> npy_paths(const std::string& folder,
                                   const std::vector<std::string>& names) {
  std::vector<std::string> paths;
  std::set<std::string> taken;
  for (const std::string& name : names) {
    std::string stem = file_stem(name);
    while (!taken.insert(stem).second) {
      stem += '_';
    }
    paths.push_back(std::filesystem::path(folder) / (stem + ".npy"));
  }
  return paths;
}

std::vector<std::string> output_names(const InferencePlan& plan) {
  std::vector<std::string> names;
  for (const TensorInfo& output : plan.outputs()) {
    if (output.kind != ValueKind::kTensor && !is_map(output.kind)) {
      fail(StatusCode::kNotImplemented,
           "output '{}' is a sequence or an optional, which no file holds: use Python or C++",
           output.name);
    }
    if (std::find(names.begin(), names.end(), output.name) == names.end()) {
      names.push_back(output.name);
    }
  }
  return names;
}

OutputFiles::OutputFiles(const Target& target, const Options& options,
                         const std::vector<std::string>& outputs, bool lists_images)
    : config_(target.config), prints_every_result_(options.json), guard_(target, options) {
  for (const auto& [name, output] : config_.outputs) {
    if (extension_of(output.file) == ".jsonl") {
      guard_.claim(output.file);
      journals_.try_emplace(name, output.file, settings_hash(config_, name));
    } else if (!output.file.empty()) {
      arrays_.try_emplace(name, output.file, lists_images, guard_);
    }
  }

  if (options.output_dir.empty()) {
    return;
  }
  if (options.input_sets.empty()) {
    add_folder(options.output_dir, outputs, lists_images);
  }
  for (size_t set = 0; set < options.input_sets.size(); ++set) {
    add_folder(fmt::format("{}/{}", options.output_dir, set), outputs, lists_images);
  }
}

void OutputFiles::add_folder(const std::string& folder, const std::vector<std::string>& outputs,
                             bool lists_images) {
  Arrays& arrays = folders_.emplace_back();
  const std::vector<std::string> paths = npy_paths(folder, outputs);

  for (size_t index = 0; index < outputs.size(); ++index) {
    const auto own = arrays_.find(outputs[index]);
    if (own == arrays_.end() || write_target(own->second.path()) != write_target(paths[index])) {
      arrays.try_emplace(outputs[index], paths[index], lists_images, guard_);
    }
  }
}

Resumption OutputFiles::resume(std::vector<StampedImage> images) {
  images_ = std::move(images);

  // Only lines are kept on the way, so whatever is printed or goes into an array starts again.
  const bool can_resume = !prints_every_result_ && folders_.empty() && !journals_.empty() &&
                          journals_.size() == config_.outputs.size();

  std::vector<bool> is_result(can_resume ? images_.size() : 0);
  for (const auto& entry : journals_) {
    is_result = entry.second.valid_lines(std::span(images_).first(is_result.size()));
  }

  // The last errors may have had the interruption's cause, so their images get another try.
  if (config_.on_error == OnError::kStop) {
    is_result.erase(std::find(is_result.begin(), is_result.end(), false), is_result.end());
  }
  while (!is_result.empty() && !is_result.back()) {
    is_result.pop_back();
  }

  images_done_ = is_result.size();
  for (auto& entry : journals_) {
    entry.second.keep_first(images_done_);
  }
  return {images_done_, static_cast<size_t>(std::count(is_result.begin(), is_result.end(), false))};
}

void OutputFiles::add(RunResult& result) {
  const auto note_file = [&](const std::string& name, const std::string& path) {
    const auto output = std::ranges::find(result.outputs, name, &OutputResult::name);
    if (output != result.outputs.end()) {
      output->file = path;
    }
  };
  const auto add_to = [&](Arrays& arrays) {
    for (auto& [name, array] : arrays) {
      array.add(result, name);
      note_file(name, array.path());
    }
  };

  const size_t count = result.images.size() + result.skipped.size();
  for (auto& [name, journal] : journals_) {
    journal.append(json_lines(result, name), std::span(images_).subspan(images_done_, count));
    note_file(name, config_.outputs.at(name).file);
  }
  images_done_ += count;

  add_to(arrays_);
  if (!folders_.empty()) {
    add_to(folders_[std::min(runs_++, folders_.size() - 1)]);
  }
}

void OutputFiles::finish() {
  const auto write = [](const Arrays& arrays) {
    for (const auto& entry : arrays) {
      entry.second.finish();
    }
  };

  write(arrays_);
  std::ranges::for_each(folders_, write);
  for (auto& entry : journals_) {
    entry.second.finish();
  }
}

}  // namespace mini_infer::cli
