#include "frontends/cli/stamps.h"

#include <fmt/ranges.h>
#include <sys/stat.h>

#include <chrono>
#include <set>

namespace mini_infer::cli {
namespace {

const auto kCommandStart = std::chrono::system_clock::now().time_since_epoch();

// `mv` and `cp -p` keep a file's modification time, but no program can keep its change time.
std::string version_of(const struct stat& file) {
  return fmt::format("{} {} {}.{} {}.{}\n", file.st_ino, file.st_size, file.st_mtim.tv_sec,
                     file.st_mtim.tv_nsec, file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
}

std::string version_at(const std::string& path) {
  struct stat file{};
  return stat(path.c_str(), &file) == 0 ? version_of(file) : "absent\n";
}

// Code that has changed since the command started may not be the code that runs, so it gets a
// version that no later run will see.
std::string version_of_code(const std::string& path) {
  struct stat file{};
  const bool exists = stat(path.c_str(), &file) == 0;
  const auto changed =
      std::chrono::seconds(file.st_ctim.tv_sec) + std::chrono::nanoseconds(file.st_ctim.tv_nsec);
  return exists && changed < kCommandStart ? version_of(file)
                                           : fmt::format("{}\n", kCommandStart.count());
}

std::string engine_settings(const EngineConfig& engine) {
  std::string text = fmt::format("{} {} {} {} {} {} {}\n", engine.device.to_string(),
                                 name_of(engine.precision), engine.optimize, engine.prefer_packs,
                                 engine.packs.value_or(std::vector<std::string>()), engine.state,
                                 engine.seed ? std::to_string(*engine.seed) : "");
  for (const NodeOverride& node : engine.nodes) {
    text += fmt::format("{} {} {}\n", node.pattern, node.precision ? name_of(*node.precision) : "",
                        node.pack);
  }
  return text;
}

std::string image_settings(const ImageOptions& image) {
  return fmt::format("{} {} {} {} {} {} {} {} {} {} {}\n", image.resize, image.crop,
                     image.fit ? static_cast<int>(*image.fit) : -1, image.pad, image.max_side,
                     static_cast<int>(image.interpolation), static_cast<int>(image.channel_order),
                     image.layout ? static_cast<int>(*image.layout) : -1,
                     image.scale ? fmt::format("{}", *image.scale) : "", image.mean, image.std);
}

std::string detect_settings(const DetectConfig& detect) {
  return fmt::format("{} {} {} {}\n", detect.kind ? static_cast<int>(*detect.kind) : -1,
                     detect.min_score.value_or(-1), detect.max_overlap.value_or(-1), detect.draw);
}

// In the order of their rank, which decides who gets a node.
std::string pack_versions(const Target& target) {
  std::string text;
  std::set<std::string> device_types;
  for (const EngineConfig& engine : target.config.replicas()) {
    if (!device_types.insert(engine.device.type).second) {
      continue;
    }

    const bool is_loaded = engine.device.type == target.config.engine.device.type;
    const PluginRegistry registry =
        is_loaded ? target.registry : PluginRegistry::load(engine).value();
    for (const PackInfo& pack : registry.packs()) {
      text += pack.problem.empty() ? version_of_code(pack.path) : "";
    }
  }
  return text;
}

}  // namespace

size_t settings_hash(const RunConfig& config, const std::string& output) {
  const OutputConfig& wanted = config.outputs.at(output);
  std::string text = fmt::format("{} {} {} {} {}\n", config.model, output, wanted.labels,
                                 wanted.top, wanted.softmax);
  text += config.task == TaskKind::kDetect ? detect_settings(config.detect) : "";

  for (const EngineConfig& engine : config.replicas()) {
    text += engine_settings(engine);
  }
  for (const auto& [name, input] : config.inputs) {
    text += fmt::format("{} {} {}", name, input.path, image_settings(input.image));
  }
  return std::hash<std::string>()(text);
}

std::vector<StampedImage> stamp_images(const Target& target, const Options& options,
                                       const BatchReader& batches) {
  std::string shared = version_at("/proc/self/exe") + pack_versions(target);
  for (const auto& [path, file] : options.read_log->files()) {
    // Of the config, only the settings count.
    if (path != options.target || path == target.config.model) {
      shared += version_of(file);
    }
  }
  const size_t shared_hash = std::hash<std::string>()(shared);

  std::vector<StampedImage> images;
  for (size_t index = 0; index < batches.images().size(); ++index) {
    std::string versions = fmt::format("{}\n", shared_hash);
    for (const std::string& file : batches.files_of_row(index)) {
      versions += version_at(file);
    }
    images.push_back({batches.images()[index], std::hash<std::string>()(versions)});
  }
  return images;
}

}  // namespace mini_infer::cli
