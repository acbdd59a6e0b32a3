#include <algorithm>
#include <cmath>

#include "host/cli/inputs.h"
#include "host/cli/reports.h"
#include "host/cli/session.h"
#include "host/core/error.h"

namespace mini_infer::cli {
namespace {

// A result is no more exact than the arithmetic, nor than its own type.
double default_tolerance(Precision precision, DataType dtype) {
  if (precision == Precision::kBf16 || dtype == DataType::kBFloat16) {
    return 5e-2;
  }
  return precision == Precision::kFp32 && dtype != DataType::kFloat16 ? 1e-4 : 1e-2;
}

std::string first_wrong_integer(const Tensor& actual, const Tensor& expected) {
  const auto* given = static_cast<const char*>(actual.data());
  const auto* wanted = static_cast<const char*>(expected.data());
  const size_t byte = std::mismatch(given, given + actual.bytes(), wanted).first - given;
  if (byte == actual.bytes()) {
    return "";
  }

  const size_t index = byte / sdk::size_of(actual.dtype());
  return fmt::format("element {} is {}, not {}", index, to_doubles(actual)[index],
                     to_doubles(expected)[index]);
}

OutputVerdict compare_floats(const Tensor& actual, const Tensor& expected, double tolerance) {
  const std::vector<double> given = to_doubles(actual);
  const std::vector<double> wanted = to_doubles(expected);

  // Long doubles hold the square of any double.
  long double squared_error = 0;
  long double squared_norm = 0;
  for (size_t index = 0; index < given.size(); ++index) {
    const long double a = given[index];
    const long double b = wanted[index];
    if (std::isfinite(a) && std::isfinite(b)) {
      squared_error += (a - b) * (a - b);
      squared_norm += b * b;
    } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
      return {
          .relative_error = HUGE_VAL,
          .problem = fmt::format("element {} is {}, not {}", index, given[index], wanted[index])};
    }
  }

  OutputVerdict verdict;
  verdict.relative_error =
      static_cast<double>(std::sqrt(squared_error / (squared_norm > 0 ? squared_norm : 1)));
  if (verdict.relative_error > tolerance) {
    verdict.problem =
        fmt::format("the relative error is {:.3g}, above {}", verdict.relative_error, tolerance);
  }
  return verdict;
}

OutputVerdict compare(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return {.relative_error = HUGE_VAL,
            .problem = fmt::format("it is {}, not {}", describe(actual), describe(expected))};
  }
  if (sdk::is_float(expected.dtype())) {
    return compare_floats(actual, expected, tolerance);
  }

  const std::string problem = first_wrong_integer(actual, expected);
  return {.relative_error = problem.empty() ? 0 : HUGE_VAL, .problem = problem};
}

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
        OutputVerdict output = compare(context.output(name).value(), tensor, tolerance);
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
