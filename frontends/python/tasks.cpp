#include "frontends/python/tasks.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "frontends/config/words.h"
#include "frontends/python/unlocked.h"
#include "mini_infer/mini_infer.h"

namespace mini_infer::python {
namespace {

namespace nb = nanobind;

// Some of a config's keys, as plain values. What is not set is left out.
class Settings {
 public:
  template <class Value>
  Settings& add(const char* key, const Value& value) {
    if (value != Value()) {
      dict[key] = value;
    }
    return *this;
  }

  template <class Enum, class Words>
  Settings& add_word(const char* key, const std::optional<Enum>& choice, const Words& words) {
    if (choice) {
      dict[key] = words.at(static_cast<size_t>(*choice));
    }
    return *this;
  }

  Settings& add_path(const char* key, const std::string& path) {
    return add(key, std::filesystem::path(path));
  }

  Settings& add_entry(const char* section, const std::string& name, const Settings& entry) {
    dict.attr("setdefault")(section, nb::dict())[name.c_str()] = entry.dict;
    return *this;
  }

  nb::dict dict;
};

Settings image_settings(const ImageOptions& image) {
  return Settings()
      .add_word("fit", image.fit, words::kFits)
      .add("resize", image.resize)
      .add("size", image.crop)
      .add("max_side", image.max_side)
      .add("pad", image.fit == Fit::kLetterbox ? std::optional(image.pad) : std::nullopt)
      .add_word("interpolation", std::optional(image.interpolation), words::kInterpolations)
      .add_word("channel_order", std::optional(image.channel_order), words::kChannelOrders)
      .add_word("layout", image.layout, words::kLayouts)
      .add("scale", image.scale)
      .add("mean", image.mean)
      .add("std", image.std);
}

void add_engine_settings(const RunConfig& config, Settings& settings) {
  const EngineConfig& engine = config.engine;
  std::vector<std::string> devices;
  for (const EngineConfig& replica : config.replicas()) {
    devices.push_back(replica.device.to_string());
  }

  settings.add("devices", devices)
      .add_word("precision", std::optional(engine.precision), words::kPrecisions)
      .add("threads", engine.threads)
      .add("optimize", std::optional(engine.optimize))
      .add("prefer_packs", engine.prefer_packs)
      .add("packs", engine.packs)
      .add("state", engine.state)
      .add("seed", engine.seed);
  for (const NodeOverride& node : engine.nodes) {
    settings.add_entry("nodes", node.pattern,
                       Settings()
                           .add_word("precision", node.precision, words::kPrecisions)
                           .add("pack", node.pack));
  }
}

nb::dict settings_of(const RunConfig& config) {
  Settings settings;
  settings.add("name", config.name)
      .add_word("task", config.task, words::kTasks)
      .add_path("model", config.model)
      .add("batch", config.batch)
      .add_path("labels", config.labels)
      .add_path("results", config.results)
      .add_word("detector", config.detect.kind, words::kDetectors)
      .add("min_score", config.detect.min_score)
      .add("max_overlap", config.detect.max_overlap)
      .add_path("texts", config.text.texts)
      .add_path("tokenizer", config.text.tokenizer)
      .add("max_tokens", config.text.max_tokens)
      .add_word("pooling", config.text.pooling, words::kPoolings)
      .add("normalize", config.text.normalize);
  add_engine_settings(config, settings);

  for (const auto& entry : config.inputs) {
    settings.add_entry("inputs", entry.first, image_settings(config.image_options(entry.first)));
  }
  for (const auto& [name, output] : config.outputs) {
    settings.add_entry("outputs", name,
                       Settings()
                           .add_path("labels", output.labels)
                           .add("top", output.top)
                           .add("softmax", output.softmax));
  }
  return settings.dict;
}

// The callable takes a name on the hub, and gives a path.
void complete_config(RunConfig& config, const nb::callable& fetch) {
  config.check_task().check();

  // An exception of Python's, such as Ctrl-C, must not be turned into a status.
  std::map<std::string, std::string> paths;
  config.fetch_from_hub([&](const std::string& name) { return paths[name] = name; }).check();
  for (auto& [name, path] : paths) {
    path = nb::cast<std::filesystem::path>(fetch(name));
  }
  config.fetch_from_hub([&](const std::string& name) { return paths.at(name); }).check();
}

// No pack is loaded for this.
std::vector<std::filesystem::path> pack_folders(const RunConfig& config) {
  const EngineConfig engine{.pack_dirs = config.engine.pack_dirs,
                            .packs = std::vector<std::string>()};
  const PluginRegistry registry = PluginRegistry::load(engine).value();
  return {registry.folders().begin(), registry.folders().end()};
}

std::vector<std::pair<std::filesystem::path, std::string>> pack_problems(const RunConfig& config) {
  std::vector<std::pair<std::filesystem::path, std::string>> problems;
  for (const PackInfo& pack : PluginRegistry::load(config.engine).value().packs()) {
    if (!pack.problem.empty()) {
      problems.emplace_back(pack.path, pack.problem);
    }
  }
  return problems;
}

std::string_view view_of(const nb::bytes& bytes) {
  return {bytes.c_str(), bytes.size()};
}

void bind_images(nb::module_& module) {
  const nb::class_<Placement> placement(module, "Placement");

  nb::class_<ImageReader>(module, "ImageReader")
      .def("__init__",
           [](ImageReader* self, const RunConfig& config, const TensorInfo& input,
              int64_t max_pixels) {
             ImageOptions options = config.image_options(input.name);
             options.max_pixels = max_pixels;
             new (self) ImageReader(ImageReader::create(input, std::move(options)).value());
           })
      .def("place", [](const ImageReader& self, const nb::bytes& file) {
        const std::string_view bytes = view_of(file);
        const Unlocked unlocked;
        PlacedImage image = self.place(bytes).value();
        return std::pair(std::move(image.tensor), image.placement);
      });

  module.def("image_input",
             [](const Session& session) { return image_input(session.plan().inputs()).value(); });
}

void bind_ranking(nb::module_& module) {
  nb::class_<Prediction>(module, "Prediction")
      .def_ro("index", &Prediction::index)
      .def_ro("label", &Prediction::label)
      .def_ro("score", &Prediction::score);

  nb::class_<Ranking>(module, "Ranking")
      .def("__init__",
           [](Ranking* self, RunConfig config, const std::string& output) {
             new (self) Ranking(Ranking::create(config.outputs[output]).value());
           })
      .def("rank",
           [](const Ranking& self, const Tensor& scores) { return self.rank(scores).value(); });

  module.def("rank_an_output", &RunConfig::rank_an_output);
}

void bind_detection(nb::module_& module) {
  nb::class_<Box>(module, "Box")
      .def(nb::init<size_t, std::string, double, double, double, double, double>())
      .def_ro("index", &Box::index)
      .def_ro("label", &Box::label)
      .def_ro("score", &Box::score)
      .def_prop_ro("box", [](const Box& self) {
        return nb::make_tuple(self.left, self.top, self.right, self.bottom);
      });

  nb::class_<Detection>(module, "Detection")
      .def("__init__",
           [](Detection* self, const RunConfig& config, const Session& session) {
             new (self) Detection(Detection::create(config, session.plan()).value());
           })
      .def_prop_ro("outputs", &Detection::outputs)
      .def("other_inputs",
           [](const Detection& self, const Placement& image) {
             return self.other_inputs({image}).value();
           })
      .def("boxes",
           [](const Detection& self, const std::vector<Datum>& outputs, const Placement& image) {
             return self.boxes(outputs, {image}).value().front();
           });

  module.def("draw_boxes", [](const nb::bytes& file, const std::vector<Box>& boxes) {
    const std::string drawn = draw_boxes(view_of(file), boxes).value();
    return nb::bytes(drawn.data(), drawn.size());
  });
}

}  // namespace

void bind_tasks(nb::module_& module) {
  module.def("complete_config", complete_config);
  module.def("settings_of", settings_of);
  module.def("steps_of", [](const Session& session) { return session.plan().steps(); });
  module.def("weight_bytes_of",
             [](const Session& session) { return session.plan().weight_bytes(); });
  module.def("pack_folders", pack_folders);
  module.def("pack_problems", pack_problems);

  bind_images(module);
  bind_ranking(module);
  bind_detection(module);
}

}  // namespace mini_infer::python
