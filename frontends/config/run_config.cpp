#include "mini_infer/config/run_config.h"

#include <algorithm>
#include <utility>

#include "frontends/config/setting.h"
#include "frontends/config/words.h"
#include "frontends/importers/files.h"
#include "host/core/error.h"
#include "host/core/limits.h"
#include "mini_infer/importers/tensor_file.h"
#include "mini_infer/plan_file.h"

namespace mini_infer {
namespace {

using Keys = std::vector<Setting::Key>;
using Reader = std::function<void(const Setting&)>;

// Each of these makes the reader of one key, which stores the value in the given field.

template <class Field, class Value>
Reader store(Field& field, Value (Setting::*parse)() const) {
  return [&field, parse](const Setting& setting) { field = (setting.*parse)(); };
}

template <class Field, class Value>
Reader store_list(Field& field, Value (Setting::*parse)() const) {
  return [&field, parse](const Setting& setting) {
    std::vector<Value> values;
    for (const Setting& item : setting.items()) {
      values.push_back((item.*parse)());
    }
    field = std::move(values);
  };
}

template <class Field>
Reader store_integer(Field& field, int lowest, int highest = INT32_MAX) {
  return [=, &field](const Setting& setting) { field = setting.integer(lowest, highest); };
}

// The words are in the order of the enumerators.
template <class Enum, class Field, size_t kCount>
Reader store_choice(Field& field, const std::array<const char*, kCount>& words) {
  return [&field, words](const Setting& setting) {
    field = setting.choice<Enum>({words.begin(), words.end()});
  };
}

template <class Field>
Reader store_precision(Field& field) {
  return store_choice<Precision>(field, words::kPrecisions);
}

Reader store_fraction(std::optional<float>& field) {
  return [&field](const Setting& setting) {
    field = setting.real();
    if (field < 0 || field > 1) {
      setting.reject(fmt::format("expected a number from 0 to 1, not {}", setting.text()));
    }
  };
}

Reader store_result_file(std::string& field) {
  return [&field](const Setting& setting) {
    field = setting.path();
    if (extension_of(field) != ".jsonl" && extension_of(field) != ".npy") {
      setting.reject("must end in .jsonl or .npy");
    }
  };
}

Reader store_path_or_hub_name(std::string& field) {
  return [&field](const Setting& setting) {
    field = is_on_the_hub(setting.text()) ? setting.text() : setting.path();
  };
}

Device device_of(const Setting& setting) {
  Result<Device> device = Device::parse(setting.text());
  if (!device.ok()) {
    setting.reject(device.status().message());
  }
  return std::move(device).value();
}

template <class Section>
Reader store_entries(Section& section, void (*read_entry)(const Setting&, Section&)) {
  return [&section, read_entry](const Setting& setting) {
    for (const Setting& entry : setting.entries()) {
      read_entry(entry, section);
    }
  };
}

Keys input_keys(InputConfig& input) {
  ImageOptions& image = input.image;
  return {
      {"image", store(input.path, &Setting::path)},
      {"resize", store_integer(image.resize, 1)},
      {"crop", store_integer(image.crop, 1)},
      {"fit", store_choice<Fit>(image.fit, words::kFits)},
      {"size", store_integer(image.crop, 1)},
      {"max_side", store_integer(image.max_side, 1)},
      {"pad", store_integer(image.pad, 0, UINT8_MAX)},
      {"interpolation", store_choice<Interpolation>(image.interpolation, words::kInterpolations)},
      {"channel_order", store_choice<ChannelOrder>(image.channel_order, words::kChannelOrders)},
      {"layout", store_choice<ImageLayout>(image.layout, words::kLayouts)},
      {"scale", store(image.scale, &Setting::real)},
      {"mean", store_list(image.mean, &Setting::real)},
      {"std", store_list(image.std, &Setting::real)},
  };
}

void read_input(const Setting& entry, std::map<std::string, InputConfig>& inputs) {
  InputConfig& input = inputs[entry.name()];
  if (entry.is_map()) {
    entry.read_keys(input_keys(input));
  } else {
    input.path = entry.path();
  }
}

// A .npz file may stand in for the whole map.
void read_inputs(const Setting& setting, std::map<std::string, InputConfig>& inputs) {
  if (!setting.is_text() || extension_of(setting.text()) != ".npz") {
    store_entries(inputs, read_input)(setting);
    return;
  }

  const Result<std::vector<std::string>> names = npz_names(setting.path());
  if (!names.ok()) {
    setting.reject(names.status().message());
  }
  for (const std::string& name : names.value()) {
    inputs[name].path = setting.path();
  }
}

void read_output(const Setting& entry, std::map<std::string, OutputConfig>& outputs) {
  OutputConfig& output = outputs[entry.name()];
  entry.read_keys({
      {"labels", store_path_or_hub_name(output.labels)},
      {"top", store_integer(output.top, 1)},
      {"softmax", store(output.softmax, &Setting::flag)},
      {"file", store_result_file(output.file)},
  });
}

void read_node(const Setting& entry, std::vector<NodeOverride>& nodes) {
  const auto earlier = std::ranges::find(nodes, entry.name(), &NodeOverride::pattern);
  NodeOverride& node =
      earlier != nodes.end() ? *earlier : nodes.emplace_back(NodeOverride{.pattern = entry.name()});
  entry.read_keys({
      {"precision", store_precision(node.precision)},
      {"pack", store(node.pack, &Setting::text)},
  });
}

void read_dim(const Setting& entry, std::map<std::string, DimRange>& dims) {
  DimRange& range = dims[entry.name()];
  if (entry.is_map()) {
    entry.read_keys({{"opt", store_integer(range.opt, 1)}, {"max", store_integer(range.max, 1)}});
  } else {
    range.opt = entry.integer(1);
  }

  if (range.max > 0 && range.opt > range.max) {
    entry.reject(fmt::format("opt is {}, which is above the max of {}", range.opt, range.max));
  }
}

void read_state(const Setting& entry, std::map<std::string, std::string>& state) {
  state[entry.name()] = entry.text();
}

void read_config(const Setting& root, RunConfig& config) {
  EngineConfig& engine = config.engine;

  bool has_device = false;
  const auto store_devices = [&](const Setting& setting, const std::vector<Setting>& items) {
    if (std::exchange(has_device, true)) {
      setting.reject("set either `device` or `devices`, not both");
    }
    if (items.empty()) {
      setting.reject("needs at least one device");
    }
    config.devices.clear();
    std::transform(items.begin(), items.end(), std::back_inserter(config.devices), device_of);
    engine.device = config.devices.front();
  };

  root.read_keys({
      {"model", store_path_or_hub_name(config.model)},
      {"device",
       [&](const Setting& setting) {
         store_devices(setting, {setting});
         config.devices.clear();
       }},
      {"devices", [&](const Setting& setting) { store_devices(setting, setting.items()); }},
      {"precision", store_precision(engine.precision)},
      {"threads", store_integer(engine.threads, 0, limits::kThreads)},
      {"pack_dirs", store_list(engine.pack_dirs, &Setting::path)},
      {"prefer_packs", store_list(engine.prefer_packs, &Setting::text)},
      {"packs", store_list(engine.packs, &Setting::text)},
      {"cpu_fallback", store_choice<CpuFallback>(engine.cpu_fallback, std::array{"warn", "error"})},
      {"optimize", store(engine.optimize, &Setting::flag)},
      {"nodes", store_entries(engine.nodes, read_node)},
      {"dims", store_entries(engine.dims, read_dim)},
      {"state", store_entries(engine.state, read_state)},
      {"seed", store(engine.seed, &Setting::natural)},
      {"memory_limit", store(engine.memory_limit, &Setting::bytes)},
      {"cache_dir", store(engine.cache_dir, &Setting::path)},
      {"inputs", [&](const Setting& setting) { read_inputs(setting, config.inputs); }},
      {"batch", store_integer(config.batch, 1)},
      {"outputs", store_entries(config.outputs, read_output)},
      {"log_level",
       store_choice<LogLevel>(config.log_level, std::array{"debug", "info", "warning", "error"})},
      {"on_error", store_choice<OnError>(config.on_error, std::array{"stop", "skip"})},

      {"name", store(config.name, &Setting::text)},
      {"task", store_choice<TaskKind>(config.task, words::kTasks)},
      {"labels", store_path_or_hub_name(config.labels)},
      {"results", store_result_file(config.results)},
      {"detector", store_choice<DetectorKind>(config.detect.kind, words::kDetectors)},
      {"min_score", store_fraction(config.detect.min_score)},
      {"max_overlap", store_fraction(config.detect.max_overlap)},
      {"draw", store(config.detect.draw, &Setting::path)},
      {"texts", store(config.text.texts, &Setting::path)},
      {"tokenizer", store_path_or_hub_name(config.text.tokenizer)},
      {"max_tokens", store_integer(config.text.max_tokens, 1)},
      {"pooling", store_choice<Pooling>(config.text.pooling, words::kPoolings)},
      {"normalize", store(config.text.normalize, &Setting::flag)},
  });
}

// SECTION.NAME.KEY, where the name is the model's and may hold dots itself, as "input.1" does.
// The entries of `state` have no keys.
std::vector<std::string> split_key(const std::string& key) {
  const size_t first = key.find('.');
  if (first == std::string::npos) {
    return {key};
  }

  const size_t last = key.rfind('.');
  const bool ends_in_number = key.find_first_not_of("0123456789", last + 1) == std::string::npos;
  if (first == last || ends_in_number || key.starts_with("state.")) {
    return {key.substr(0, first), key.substr(first + 1)};
  }
  return {key.substr(0, first), key.substr(first + 1, last - first - 1), key.substr(last + 1)};
}

bool is_config_file(const std::string& path) {
  const std::string extension = extension_of(path);
  return extension == ".yaml" || extension == ".yml" || extension == ".json";
}

RunConfig defaults_for(const std::string& model) {
  RunConfig config{.model = model};
  if (PlanFile::is_plan_file(model)) {
    config.engine = PlanFile::open(model).value().with_settings();
  }
  return config;
}

}  // namespace

Result<RunConfig> RunConfig::load(const std::string& path) {
  return capture([&] {
    if (!is_config_file(path)) {
      return defaults_for(path);
    }

    const Setting root = Setting::from_file(path);
    RunConfig first_look;
    read_config(root, first_look);
    if (first_look.model.empty()) {
      refuse("{}: names no model: add a line such as `model: resnet50.onnx`", path);
    }

    RunConfig config = defaults_for(first_look.model);
    read_config(root, config);
    return config;
  });
}

Status RunConfig::set(const std::string& key, const std::string& value) {
  return capture([&] {
    RunConfig changed = *this;
    read_config(Setting::from_text(split_key(key), value), changed);
    *this = std::move(changed);
  });
}

std::vector<EngineConfig> RunConfig::replicas() const {
  std::vector<EngineConfig> configs(std::max<size_t>(devices.size(), 1), engine);
  for (size_t index = 0; index < devices.size(); ++index) {
    configs[index].device = devices[index];
  }
  return configs;
}

}  // namespace mini_infer
