#include "mini_infer/plan_file.h"

#include "frontends/plan_file/saved_plan.h"
#include "host/core/text.h"

namespace mini_infer {
namespace {

// Empty unless the user has put the packs in an order.
std::string pack_order(const EngineConfig& config) {
  return join(config.prefer_packs) + (config.packs ? "; " + join(*config.packs) : "");
}

Graph interface_of(const Graph& model) {
  return {.inputs = model.inputs,
          .outputs = model.outputs,
          .declared_outputs = model.declared_outputs,
          .info = model.info};
}

// A plan on the CPU keeps its weights as they are stored. One on a device passes them on one by
// one.
ArchiveReader with_weights_loaded(const ArchiveReader& archive, const saved::Plan& plan,
                                  const Platform& platform) {
  if (!platform.config.device.is_cpu()) {
    return archive;
  }

  std::vector<saved::Section> packed;
  for (const saved::Plan::Packed& weight : plan.weights()) {
    packed.push_back(weight.data());
  }
  std::vector<saved::Section> constants;
  for (const saved::Plan::Value& value : plan.values()) {
    if (value.constant().has_data()) {
      constants.push_back(value.constant().data());
    }
  }
  return archive.with_loaded(packed, constants, *platform.pool, platform.weight_memory);
}

}  // namespace

struct PlanFile::Contents {
  explicit Contents(const std::string& path) : archive(path) {
    archive.read_index(index);
    interface = read_graph(index.interface(), archive);

    EngineConfig checked;
    read_settings(index.settings(), checked);
  }

  // Why the saved plan will not do, if it will not.
  std::optional<std::string> mismatch(const EngineConfig& config, const Platform& platform) const {
    if (index.settings().device() != config.device.type) {
      return fmt::format("it was built for the device {}", index.settings().device());
    }
    if (index.settings().SerializeAsString() != write_settings(config).SerializeAsString() ||
        (!pack_order(config).empty() && pack_order(config) != index.pack_order())) {
      return "it was built with other settings";
    }
    if (index.host_version() != MINI_INFER_VERSION) {
      return fmt::format("it was built by Mini-Infer {}", index.host_version());
    }
    if (index.hardware() != platform.backend->description()) {
      return fmt::format("it was built for {}, and this is {}", index.hardware(),
                         platform.backend->description());
    }
    return changed_pack(*platform.registry);
  }

  std::optional<std::string> changed_pack(const Registry& registry) const {
    const auto builds = list_of<std::string>(index.pack_builds());
    std::optional<std::string> reason;

    for (int each = 0; each < index.pack_names_size(); ++each) {
      const std::string& name = index.pack_names(each);
      const Pack* pack = registry.find_pack(name);
      if (pack == nullptr) {
        fail(StatusCode::kNotImplemented, "{}: the plan needs the pack {}, which is not loaded\n{}",
             archive.path(), name, registry.search_report());
      }
      if (pack->build != builds.at(each)) {
        reason = fmt::format("it was built with another build of the pack {}", name);
      }
    }
    return reason;
  }

  ArchiveReader archive;
  saved::Index index;
  Graph interface;
};

bool PlanFile::is_plan_file(const std::string& path) {
  const auto head = capture([&] { return open_file(path).head(kPlanMagic.size()); });
  return head.ok() && head.value() == kPlanMagic;
}

Result<InferencePlan> PlanFile::build(const std::string& path, const Graph& graph,
                                      const EngineConfig& config, const PluginRegistry& registry) {
  return capture([&] {
    ArchiveWriter archive(path);
    const Platform platform = Platform::open(config, registry.registry_);

    saved::Index index;
    const InferencePlan plan(plan_and_write(graph, platform, archive, index));
    *index.mutable_settings() = write_settings(config);
    *index.mutable_interface() = write_graph(interface_of(graph), archive);
    *index.mutable_model() = archive.add(write_graph(graph, archive).SerializeAsString());
    index.set_host_version(MINI_INFER_VERSION);
    index.set_hardware(platform.backend->description());
    index.set_pack_order(pack_order(config));

    archive.finish(index);
    return plan;
  });
}

Result<PlanFile> PlanFile::open(const std::string& path) {
  return capture([&] { return PlanFile(std::make_shared<Contents>(path)); });
}

EngineConfig PlanFile::with_settings(EngineConfig config) const {
  read_settings(contents_->index.settings(), config);
  return config;
}

const Graph& PlanFile::interface() const {
  return contents_->interface;
}

Result<Graph> PlanFile::model() const {
  return capture([&] {
    saved::Graph graph;
    contents_->archive.read(contents_->index.model(), graph);
    return read_graph(graph, contents_->archive);
  });
}

Result<InferencePlan> PlanFile::load(const EngineConfig& config,
                                     const PluginRegistry& registry) const {
  return capture([&] {
    const ArchiveReader& archive = contents_->archive;
    const Platform platform = Platform::open(config, registry.registry_);

    std::optional<std::string> reason = contents_->mismatch(config, platform);
    if (!reason) {
      const auto load_model = [file = *this] { return file.model().value(); };
      const auto program = capture([&] {
        saved::Plan written;
        archive.read(contents_->index.plan(), written);
        return read_plan(written, interface(), platform,
                         with_weights_loaded(archive, written, platform), load_model);
      });
      if (program.status().code() != StatusCode::kNotImplemented) {
        program.value()->weights->withdraw_offers();
        return InferencePlan(program.value());
      }
      reason = program.status().message();
    }

    log(LogLevel::kWarning,
        fmt::format("{}: {}, so its model is planned again", archive.path(), *reason));
    return InferencePlan(plan(model().value(), platform));
  });
}

}  // namespace mini_infer
