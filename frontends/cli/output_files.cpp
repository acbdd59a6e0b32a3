#include "frontends/cli/output_files.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "frontends/cli/tensors.h"
#include "frontends/importers/draft_file.h"
#include "frontends/importers/files.h"
#include "host/core/error.h"
#include "host/core/text.h"

namespace mini_infer::cli {
namespace {

std::string version_of(const std::string& path) {
  std::error_code may_be_absent;
  const auto time = std::filesystem::last_write_time(path, may_be_absent);
  return fmt::format("{} {}", std::filesystem::file_size(path, may_be_absent),
                     time.time_since_epoch().count());
}

// Changes with whatever gives an image another line. The device and the batch size do not.
size_t fingerprint(const RunConfig& config, const std::string& name) {
  const auto number = [](auto value) { return fmt::format("{}", value); };

  const OutputConfig& output = config.outputs.at(name);
  std::string facts =
      fmt::format("{} {} {} {} {} {}", version_of(config.model), name_of(config.engine.precision),
                  name, version_of(output.labels), output.top, output.softmax);

  for (const auto& [input, source] : config.inputs) {
    const ImageOptions& image = source.image;
    facts += fmt::format(
        "\n{} {} {} {} {} {} {} {} {} {}", input,
        is_tensor_file(source.path) ? version_of(source.path) : source.path, image.resize,
        image.crop, static_cast<int>(image.interpolation), static_cast<int>(image.channel_order),
        image.layout ? static_cast<int>(*image.layout) : -1, image.scale.value_or(0),
        join(image.mean, ",", number), join(image.std, ",", number));
  }
  return std::hash<std::string>()(facts);
}

}  // namespace

std::vector<std::string> npy_paths(const std::string& folder,
                                   const std::vector<std::string>& names) {
  constexpr size_t kLongestStem = 200;

  std::vector<std::string> paths;
  std::set<std::string> taken;
  for (const std::string& name : names) {
    std::string stem = name.substr(0, kLongestStem);
    std::replace_if(
        stem.begin(), stem.end(), [](uint8_t letter) { return letter == '/' || letter < ' '; },
        '_');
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
    if (output.kind != ValueKind::kTensor) {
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

OutputFiles::OutputFiles(const RunConfig& config) : config_(config) {
  std::set<std::string> taken;
  for (const auto& [name, output] : config.outputs) {
    if (output.file.empty()) {
      continue;
    }
    if (!taken.insert(output.file).second) {
      refuse("{}: two outputs name this file, and each needs its own", output.file);
    }

    prepare_to_write(output.file);
    if (extension_of(output.file) == ".jsonl") {
      journals_.try_emplace(name, output.file, fingerprint(config, name));
    }
  }
}

size_t OutputFiles::resume(const std::vector<std::string>& images) {
  // Only lines are kept on the way, so whatever is printed or goes into an array starts again.
  const auto has_journal = [&](const auto& entry) { return journals_.contains(entry.first); };
  const bool can_resume = !journals_.empty() &&
                          std::all_of(config_.outputs.begin(), config_.outputs.end(), has_journal);

  size_t done = can_resume ? images.size() : 0;
  for (const auto& entry : journals_) {
    done = std::min(done, entry.second.count_done(images));
  }
  for (auto& entry : journals_) {
    entry.second.keep_first(done);
  }
  return done;
}

void OutputFiles::add(RunResult& result, const std::string& folder) {
  for (auto& [name, journal] : journals_) {
    journal.append(json_lines(result, name));
  }

  std::vector<std::string> names;
  for (OutputResult& output : result.outputs) {
    names.push_back(output.name);
    const auto wanted = config_.outputs.find(output.name);
    if (journals_.contains(output.name)) {
      output.file = wanted->second.file;
    } else if (wanted != config_.outputs.end() && !wanted->second.file.empty()) {
      add_array(wanted->second.file, output);
    }
  }

  const std::vector<std::string> paths = npy_paths(folder, names);
  for (size_t index = 0; !folder.empty() && index < paths.size(); ++index) {
    add_array(paths[index], result.outputs[index]);
  }
}

void OutputFiles::add_array(const std::string& path, OutputResult& output) {
  const auto [entry, is_new] = arrays_.try_emplace(path, Array{output.name});
  Array& array = entry->second;
  if (is_new) {
    prepare_to_write(path);
  }
  if (array.output != output.name) {
    refuse("{}: cannot hold both '{}' and '{}'", path, array.output, output.name);
  }

  if (output.file != path) {
    array.parts.push_back(output.tensor);
    output.file = path;
  }
}

void OutputFiles::finish() {
  for (const auto& entry : arrays_) {
    const std::vector<Tensor>& parts = entry.second.parts;
    const auto whole = [&] { return parts.size() == 1 ? parts.front() : concatenate(parts); };
    write_npy(entry.first, with_context([&] { return entry.first; }, whole)).check();
  }
  for (auto& entry : journals_) {
    entry.second.finish();
  }
}

}  // namespace mini_infer::cli
