#include "frontends/validator/validator.h"

#include <set>

#include "frontends/validator/checks.h"
#include "frontends/validator/extraction.h"
#include "frontends/validator/invention.h"

namespace mini_infer::validator {
namespace {

// Stands for the last version of an operator that has no last version yet.
constexpr int kFarVersion = 1000;

constexpr std::pair<const char*, bool (*)(const Exhibit&)> kPluginChecks[] = {
    {"formats", check_formats}, {"peer", check_against_peer},
    {"guards", check_guards},   {"unwritten", check_unwritten},
    {"inputs", check_inputs},   {"addresses", check_addresses},
    {"shapes", check_shapes},   {"resizing", check_resizing},
    {"empty", check_empty},     {"clones", check_clones},
    {"tactics", check_tactics}, {"serialization", check_serialization},
    {"aliases", check_aliases}, {"recording", check_recording}};

// A probe in each format that the pack lists for it, at any precision.
class Examination {
 public:
  Examination(const Environment& environment, const Probe& probe)
      : environment_(environment), label_(probe.describe()) {
    std::set<std::pair<std::string, bool>> seen;
    for (const Precision precision :
         {Precision::kFp32, Precision::kTf32, Precision::kFp16, Precision::kBf16}) {
      const bool is_tf32 = precision == Precision::kTf32;
      const std::shared_ptr specimen = Specimen::make(environment, probe, {precision});
      if (!specimen || (is_tf32 && !allows_tf32(probe))) {
        continue;
      }
      for (const Format& format : specimen->formats()) {
        if (seen.emplace(label_of(format), is_tf32).second) {
          formats_.emplace_back(specimen, &format);
        }
      }
    }

    const Specimen& specimen = *formats_.at(0).first;
    const Format& finest = specimen.finest_format();
    reference_ = in_context(finest, [&] { return Trial(specimen, finest).results(); });
  }

  bool run(bool (*check)(const Exhibit&)) const {
    bool applied = false;
    for (const auto& [specimen, format] : formats_) {
      const Exhibit exhibit{environment_, *specimen, *format, reference_};
      applied = in_context(*format, [&] { return check(exhibit); }) || applied;
    }
    return applied;
  }

 private:
  // It changes only products, which have two operands, and only off the CPU.
  bool allows_tf32(const Probe& probe) const {
    return !environment_.config.device.is_cpu() && probe.inputs.size() > 1 &&
           probe.inputs[0].tensor.dtype() == DataType::kFloat32;
  }

  template <class Body>
  std::invoke_result_t<Body> in_context(const Format& format, const Body& body) const {
    const auto outcome = capture(body);
    if (!outcome.ok()) {
      fail(outcome.status().code(), "{}\ninputs: {}\nformat: {}", outcome.status().message(),
           label_, label_of(format));
    }
    return outcome.value();
  }

  const Environment& environment_;
  std::string label_;
  std::vector<std::pair<std::shared_ptr<const Specimen>, const Format*>> formats_;
  Results reference_;
};

std::vector<Check> checks_of(const Environment& environment, const std::vector<Probe>& probes) {
  const auto examinations = std::make_shared<std::vector<Examination>>();
  for (const Probe& probe : probes) {
    // Made-up data may be nonsense to the operator, and a plugin may say so.
    const Status status = capture([&] { examinations->emplace_back(environment, probe); });
    if (status.code() == StatusCode::kInvalidArgument) {
      log(LogLevel::kInfo, fmt::format("{}: {}", probe.node.op.to_string(), status.message()));
    } else {
      status.check();
    }
  }
  if (examinations->empty()) {
    return {};
  }

  std::vector<Check> checks;
  for (const auto& [name, check] : kPluginChecks) {
    checks.push_back({name, [examinations, function = check] {
                        bool applied = false;
                        for (const Examination& examination : *examinations) {
                          applied = examination.run(function) || applied;
                        }
                        return applied;
                      }});
  }
  return checks;
}

// The last version that the creator shares with each schema.
std::set<int> versions_to_try(const Registry& registry, const Creator& creator) {
  std::set<int> versions;
  for (const auto& pack : registry.loaded().packs) {
    for (const Schema& schema : pack->schemas) {
      const int first = std::max(schema.table.first_version, creator.table.first_version);
      const int last = std::min(schema.table.last_version, creator.table.last_version);
      if (schema.op == creator.op && first <= last) {
        versions.insert(std::max(first, std::min(last, kFarVersion)));
      }
    }
  }
  return versions;
}

Subject operator_subject(const Environment& environment, const OperatorName& op,
                         const std::set<int>& versions) {
  return {op.to_string(), [&environment, op, versions] {
            if (versions.empty()) {
              report(
                  "no loaded pack has a schema for it: write infer_output_shapes, or name the "
                  "pack that has one among the needs");
            }
            std::vector<Probe> probes;
            for (const int version : versions) {
              const Schema& schema = *environment.registry.find_schema(op, version);
              for (Probe& probe : invent_probes(environment, schema, version)) {
                probes.push_back(std::move(probe));
              }
            }
            return checks_of(environment, probes);
          }};
}

Subject backend_subject(const Environment& environment) {
  return {"the device " + environment.config.device.type, [&environment] {
            return std::vector<Check>{
                {"memory", [&environment] { return check_device_memory(environment); }},
                {"events", [&environment] { return check_device_events(environment); }},
                {"replay", [&environment] { return check_device_replay(environment); }}};
          }};
}

}  // namespace

Validator::Validator(const std::string& path, EngineConfig config)
    : environment_(std::make_unique<Environment>(path, std::move(config))) {}

Validator::~Validator() = default;

const EngineConfig& Validator::config() const {
  return environment_->config;
}

std::vector<Subject> Validator::subjects() const {
  const Environment& environment = *environment_;
  std::vector<Subject> subjects;

  if (!environment.pack.backends.empty()) {
    subjects.push_back(backend_subject(environment));
  }
  for (const Creator& converter : environment.pack.converters) {
    subjects.push_back({"the converter " + converter.op.type, [&environment, &converter] {
                          return checks_of(environment, invent_conversions(environment, converter));
                        }});
  }

  std::map<OperatorName, std::set<int>> operators;
  for (const Creator& creator : environment.pack.creators) {
    operators[creator.op].merge(versions_to_try(environment.registry, creator));
  }
  for (const auto& [op, versions] : operators) {
    subjects.push_back(operator_subject(environment, op, versions));
  }
  return subjects;
}

std::vector<Subject> Validator::subjects_in(Graph model,
                                            const std::map<std::string, Tensor>& inputs) const {
  std::vector<Subject> subjects;
  for (const Probe& probe : extract_probes(*environment_, std::move(model), inputs)) {
    subjects.push_back({probe.node.describe(), [&environment = *environment_, probe] {
                          return checks_of(environment, {probe});
                        }});
  }
  return subjects;
}

}  // namespace mini_infer::validator
