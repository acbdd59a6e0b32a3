#include "frontends/cli/target.h"

#include <unistd.h>

#include <set>

#include "frontends/cli/hand_over.h"
#include "frontends/cli/progress.h"
#include "frontends/cli/restart.h"
#include "frontends/config/nearest.h"
#include "frontends/importers/files.h"
#include "host/core/error.h"
#include "host/registry/pack_loader.h"

namespace mini_infer::cli {
namespace {

// The name of the input that an --input flag is for, and its path.
std::pair<std::string, std::string> read_input_flag(const std::string& flag, const Graph& graph,
                                                    const RunConfig& config) {
  // A file's own name may hold an equals sign.
  const size_t equals = flag.find('=');
  if (equals != std::string::npos && access(flag.c_str(), F_OK) != 0) {
    return {flag.substr(0, equals), flag.substr(equals + 1)};
  }

  if (config.task == TaskKind::kDetect) {
    return {image_input(graph.inputs).value().name, flag};
  }

  const std::vector<TensorInfo> required = required_inputs(graph.inputs);
  if (required.size() != 1) {
    throw WrongCall(
        fmt::format("--input: the model needs {} inputs, so write NAME={}", required.size(), flag));
  }
  return {required.front().name, flag};
}

void add_input_flags(const std::vector<std::string>& flags, const Graph& graph, RunConfig& config) {
  std::set<std::string> given;
  for (const std::string& flag : flags) {
    const auto [name, path] = read_input_flag(flag, graph, config);
    if (!given.insert(name).second) {
      throw WrongCall(
          fmt::format("--input: '{}' is given both {} and {}. For several images, name their "
                      "folder, or a pattern in quotes",
                      name, config.inputs[name].path, path));
    }
    config.inputs[name].path = path;
  }
}

// As YAML, in which two single quotes stand for one.
std::string as_yaml_text(std::string_view text) {
  std::string yaml = "'";
  for (const char letter : text) {
    yaml.append(letter == '\'' ? 2 : 1, letter);
  }
  return yaml + "'";
}

std::optional<PlanFile> open_if_plan_file(const std::string& path) {
  return PlanFile::is_plan_file(path) ? std::optional(PlanFile::open(path).value()) : std::nullopt;
}

}  // namespace

RunConfig read_config(const Options& options) {
  RunConfig config = RunConfig::load(options.target).value();

  for (const Override& change : options.overrides) {
    if (const Status status = config.set(change.key, change.value); !status.ok()) {
      throw WrongCall(fmt::format("{}: {}", change.flag, status.message()));
    }
  }

  EngineConfig& engine = config.engine;
  engine.pack_dirs.insert(engine.pack_dirs.begin(), options.pack_dirs.begin(),
                          options.pack_dirs.end());
  if (options.packs) {
    engine.packs = split(*options.packs, ", ");
  }

  if (!options.results.empty()) {
    if (const Status status = config.set("results", as_yaml_text(options.results)); !status.ok()) {
      throw WrongCall("--" + status.message());
    }
  }
  config.check_task().check();
  return config;
}

RunConfig resolve_config(const Options& options) {
  RunConfig config = read_config(options);
  restart_for_packs(options, find_pack_files(config.engine));

  if (config.log_level) {
    set_log_level(*config.log_level);
  }
  config.fetch_from_hub(fetch_with_python).check();
  return config;
}

Graph load_graph(const std::string& path, const PluginRegistry& registry) {
  Result<Graph> graph = OnnxParser::parse_file(path);

  if (graph.status().code() == StatusCode::kNotImplemented) {
    const Result<Graph> outline = OnnxParser::outline_file(path);
    const auto missing =
        outline.ok() ? registry.missing_operators(outline.value()) : std::vector<std::string>();
    if (!missing.empty()) {
      fail(StatusCode::kNotImplemented,
           "{}\nAlso, no pack has these operators: {}\nFolders searched: {}",
           graph.status().message(), join(missing), join(registry.folders()));
    }
  }
  return std::move(graph).value();
}

const TensorInfo& find_tensor(const std::vector<TensorInfo>& tensors, const std::string& name,
                              std::string_view kind) {
  std::vector<std::string> names;
  for (const TensorInfo& tensor : tensors) {
    if (tensor.name == name) {
      return tensor;
    }
    names.push_back(tensor.name);
  }
  refuse("the model has no {} '{}'. {}", kind, name, suggestion(name, names));
}

std::vector<TensorInfo> required_inputs(std::vector<TensorInfo> inputs) {
  std::erase_if(inputs, [](const TensorInfo& input) { return input.default_value.has_value(); });
  return inputs;
}

Target::Target(const Options& options)
    : config(resolve_config(options)),
      registry(PluginRegistry::load(config.engine).value()),
      plan_file(open_if_plan_file(config.model)),
      graph(plan_file ? plan_file->interface() : load_graph(config.model, registry)) {
  add_input_flags(options.inputs, graph, config);
  for (const auto& entry : config.inputs) {
    find_tensor(graph.inputs, entry.first, "input");
  }

  if (config.task == TaskKind::kClassify) {
    config.rank_an_output(graph.outputs);
  } else if (config.task == TaskKind::kDetect) {
    config.outputs = {{kBoxes, {.labels = config.labels, .file = config.results}}};
  }
}

Result<InferencePlan> Target::plan(EngineConfig engine, const std::string& save_to) const {
  std::optional<Progress> progress;
  engine.on_tuning = [&](size_t done, size_t total) {
    if (!progress) {
      progress.emplace(done, total, "Tuning ");
    }
    progress->draw(done);
  };

  const bool has_its_packs = engine.device.type == config.engine.device.type;
  const PluginRegistry packs = has_its_packs ? registry : PluginRegistry::load(engine).value();
  if (!save_to.empty()) {
    return PlanFile::build(save_to, model(), engine, packs);
  }
  return plan_file ? plan_file->load(engine, packs) : InferencePlan::build(graph, engine, packs);
}

}  // namespace mini_infer::cli
