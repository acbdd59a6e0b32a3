#include "frontends/cli/difference.h"
#include "frontends/cli/inputs.h"
#include "frontends/cli/reports.h"
#include "frontends/cli/session.h"
#include "host/core/error.h"

namespace mini_infer::cli {
namespace {

class Verifier {
 public:
  Verifier(const Options& options, EngineConfig engine)
      : options_(options),
        engine_(std::move(engine)),
        registry_(PluginRegistry::load(engine_).value()) {}

  CaseVerdict verify_folder(const std::string& folder) const {
    CaseVerdict verdict{.folder = folder};
    const Status status = capture([&] { run_sets(verdict); });
    if (verdict.problem.empty()) {
      verdict.problem = status.message();
    }
    return verdict;
  }

 private:
  void run_sets(CaseVerdict& verdict) const {
    const auto sets = numbered_entries(verdict.folder, "test_data_set");
    if (sets.empty()) {
      refuse("it has no test_data_set_N folder");
    }

    const Graph graph = load_graph(verdict.folder + "/model.onnx", registry_);
    ExecutionContext context =
        InferencePlan::build(graph, engine_, registry_).value().create_context().value();

    for (const auto& entry : sets) {
      const std::string& folder = entry.second;
      std::string name = folder.substr(folder.rfind('/') + 1);
      SetVerdict set =
          with_context([&] { return name; }, [&] { return run_set(folder, graph, context); });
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
  EngineConfig engine_;
  PluginRegistry registry_;
};

}  // namespace

CaseVerdict verify_case(const std::string& folder, const EngineConfig& config) {
  return Verifier({}, config).verify_folder(folder);
}

void verify(const Options& options) {
  const Verifier verifier(options, resolve_config(options).engine);

  std::vector<CaseVerdict> verdicts;
  size_t failures = 0;
  for (const std::string& folder : options.folders) {
    verdicts.push_back(verifier.verify_folder(folder));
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
