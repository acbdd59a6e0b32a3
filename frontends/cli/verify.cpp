#include <algorithm>
#include <array>

#include "frontends/cli/difference.h"
#include "frontends/cli/inputs.h"
#include "frontends/cli/reports.h"
#include "frontends/cli/target.h"
#include "host/core/error.h"

namespace mini_infer::cli {
namespace {

class Verifier {
 public:
  // Without a model, each folder's own is verified.
  Verifier(const Options& options, EngineConfig engine, std::string model = "")
      : options_(options),
        model_(std::move(model)),
        engine_(std::move(engine)),
        registry_(PluginRegistry::load(engine_).value()) {}

  std::string device() const { return engine_.device.to_string(); }

  CaseVerdict verify_folder(const std::string& folder) const {
    CaseVerdict verdict{.folder = folder};
    const Status status = capture([&] { run_sets(verdict); });
    if (verdict.problem.empty()) {
      verdict.problem = status.message();
    }
    return verdict;
  }

 private:
  struct Loaded {
    Graph graph;
    InferencePlan plan;
  };

  Loaded load(const std::string& model) const {
    if (PlanFile::is_plan_file(model)) {
      const PlanFile file = PlanFile::open(model).value();
      return {file.interface(), file.load(engine_, registry_).value()};
    }

    const Graph graph = load_graph(model, registry_);
    return {graph, InferencePlan::build(graph, engine_, registry_).value()};
  }

  void run_sets(CaseVerdict& verdict) const {
    const auto sets = numbered_entries(verdict.folder, "test_data_set");
    if (sets.empty()) {
      refuse("it has no test_data_set_N folder");
    }

    const Loaded loaded = load(model_.empty() ? verdict.folder + "/model.onnx" : model_);
    ExecutionContext context = loaded.plan.create_context().value();

    for (const auto& entry : sets) {
      const std::string& folder = entry.second;
      std::string name = folder.substr(folder.rfind('/') + 1);
      SetVerdict set = with_context([&] { return name; },
                                    [&] { return run_set(folder, loaded.graph, context); });
      set.name = name;

      for (const OutputVerdict& output : set.outputs) {
        if (verdict.problem.empty() && !output.problem.empty()) {
          verdict.problem = fmt::format("{}: output '{}': {}", name, output.name, output.problem);
        }
      }
      verdict.sets.push_back(std::move(set));
    }
  }

  // Reports the first repeat that fails, or else the last.
  SetVerdict run_set(const std::string& folder, const Graph& graph,
                     ExecutionContext& context) const {
    const TensorMap inputs = read_input_set(folder, graph.inputs);
    const TensorMap expected = read_numbered_tensors(folder, "output", graph.outputs);
    if (expected.empty()) {
      refuse("it has no output_N.pb to compare with");
    }
    set_inputs(context, inputs);

    SetVerdict set;
    for (int repeat = 0; repeat < options_.repeat && set.passed; ++repeat) {
      context.execute().check();
      set = {.report = context.last_run()};

      for (const auto& [name, tensor] : expected) {
        const double tolerance =
            options_.tolerance.value_or(default_tolerance(engine_.precision, tensor.dtype()));
        OutputVerdict output = compare_tensors(context.output(name).value(), tensor, tolerance);
        output.name = name;
        set.passed = set.passed && output.problem.empty();
        set.outputs.push_back(std::move(output));
      }
    }
    return set;
  }

  const Options& options_;
  std::string model_;
  EngineConfig engine_;
  PluginRegistry registry_;
};

// An `ok` must not seem to vouch for a setting that took no part in it.
void refuse_unused_settings(const Options& options) {
  constexpr std::array kUnused = {"inputs", "outputs", "batch", "on_error"};

  for (const Override& change : options.overrides) {
    const std::string section = change.key.substr(0, change.key.find('.'));
    if (std::ranges::count(kUnused, section) > 0) {
      throw WrongCall(fmt::format(
          "--set: verify has no use for `{}`, since it runs the folders' own tensors", section));
    }
  }
}

// One for each device.
std::vector<Verifier> make_verifiers(const Options& options) {
  refuse_unused_settings(options);

  // With the model as the target, a plan file brings the settings that it was built with.
  RunConfig config = resolve_config(options);
  if (PlanFile::is_plan_file(config.model)) {
    Options with_target = options;
    with_target.target = config.model;
    config = resolve_config(with_target);
  }

  std::vector<Verifier> verifiers;
  for (const EngineConfig& engine : config.replicas()) {
    verifiers.emplace_back(options, engine, config.model);
  }
  return verifiers;
}

// The verdict of the first device that fails, or else of the last.
CaseVerdict verify_on_each(const std::vector<Verifier>& verifiers, const std::string& folder) {
  CaseVerdict verdict;
  for (const Verifier& verifier : verifiers) {
    verdict = verifier.verify_folder(folder);
    if (!verdict.problem.empty()) {
      verdict.problem.insert(0, verifiers.size() > 1 ? verifier.device() + ": " : "");
      break;
    }
  }
  return verdict;
}

}  // namespace

CaseVerdict verify_case(const std::string& folder, const EngineConfig& config) {
  return Verifier({}, config).verify_folder(folder);
}

void verify(const Options& options) {
  const std::vector<Verifier> verifiers = make_verifiers(options);

  std::vector<CaseVerdict> verdicts;
  size_t failures = 0;
  for (const std::string& folder : options.folders) {
    verdicts.push_back(verify_on_each(verifiers, folder));
    failures += verdicts.back().problem.empty() ? 0 : 1;
    if (!options.json) {
      print_text(verdicts.back());
    }
  }

  if (options.json) {
    print_json(verdicts);
  }
  if (failures > 0) {
    fail(StatusCode::kRuntime, "{} of {} folders failed", failures, verdicts.size());
  }
}

}  // namespace mini_infer::cli
