// The YAML config: a model, how to plan it, and what goes in and comes out.
#pragma once

#include <map>
#include <string>

#include "mini_infer/core/engine_config.h"
#include "mini_infer/core/log.h"
#include "mini_infer/importers/image.h"

namespace mini_infer {

struct InputConfig {
  std::string path;  // A tensor file; or else an image, or a folder or a pattern of images.
  ImageOptions image;
};

struct OutputConfig {
  std::string labels;  // A file that names the classes; see docs/config.md.
  int top = 0;         // How many classes to report. 0: five if labels or softmax is set.
  bool softmax = false;
  std::string file;  // Ends in .jsonl or .npy.
};

// What to do when one image of several cannot be read or run.
enum class OnError { kStop, kSkip };

struct MINI_INFER_API RunConfig {
  std::string model;
  EngineConfig engine;
  std::vector<Device> devices;  // If not empty, a replica runs on each. engine.device is the first.
  std::map<std::string, InputConfig> inputs;
  int batch = 0;  // Images in one run. 0: the model's fixed batch size, or else 1.
  std::map<std::string, OutputConfig> outputs;
  std::optional<LogLevel> log_level;
  OnError on_error = OnError::kSkip;

  // Reads a .yaml, .yml or .json file, whose paths are relative to its folder. Any other path is
  // taken as the model.
  // Where the model is a plan file, the settings start as those that it was built with.
  static Result<RunConfig> load(const std::string& path);

  // Sets one key, such as "threads" or "dims.batch.opt", to a value written in YAML. Paths are
  // relative to the working folder. A failure changes nothing.
  Status set(const std::string& key, const std::string& value);

  // The engine's settings for each of `devices`, or else for the one device.
  std::vector<EngineConfig> replicas() const;
};

}  // namespace mini_infer
