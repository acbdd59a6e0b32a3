#include <algorithm>
#include <filesystem>

#include "frontends/cli/inputs.h"
#include "frontends/cli/isolation.h"
#include "frontends/cli/reports.h"
#include "frontends/cli/target.h"
#include "frontends/validator/validator.h"
#include "host/core/error.h"
#include "host/core/text.h"

namespace mini_infer::cli {
namespace {

using Tasks = std::vector<Task>;
using validator::Validator;

Task task_of(const std::string& subject, const validator::Check& check) {
  return {subject, check.name,
          [check] { return check.run() ? Task::Sequel(Tasks()) : std::nullopt; }};
}

Tasks tasks_of(const std::vector<validator::Subject>& subjects, const std::string& prefix = "") {
  Tasks tasks;
  for (const validator::Subject& subject : subjects) {
    const std::string name = prefix + subject.name;
    tasks.push_back({name, "runs", [name, subject] {
                       Tasks checks;
                       for (const validator::Check& check : subject.prepare()) {
                         checks.push_back(task_of(name, check));
                       }
                       return checks.empty() ? std::nullopt : Task::Sequel(std::move(checks));
                     }});
  }
  return tasks;
}

// It lives in the parent, but only children call it, so the parent never loads a pack.
class Checker {
 public:
  explicit Checker(const Options& options) : options_(options) {}

  Task root() {
    return {options_.target, "load", [this] { return load(); }};
  }

 private:
  Tasks load() {
    Options flags = options_;
    flags.target.clear();
    validator_.emplace(options_.target, resolve_config(flags).engine);

    Tasks tasks = tasks_of(validator_->subjects());
    for (const std::string& folder : options_.folders) {
      tasks.push_back({folder, "answers", [=, this] { return compare_answers(folder); }});
      tasks.push_back({folder, "nodes", [=, this] { return take_nodes(folder); }});
    }
    tasks.push_back({options_.target, "unload", [this] {
                       validator_.reset();
                       return Tasks();
                     }});
    return tasks;
  }

  Tasks compare_answers(const std::string& folder) const {
    for (const bool optimize : {false, true}) {
      EngineConfig config = validator_->config();
      config.optimize = optimize;
      if (const std::string problem = verify_case(folder, config).problem; !problem.empty()) {
        fail(StatusCode::kRuntime, "{} rewrites: {}", optimize ? "with" : "without", problem);
      }
    }
    return {};
  }

  Tasks take_nodes(const std::string& folder) const {
    const Graph model = OnnxParser::parse_file(folder + "/model.onnx").value();
    const auto sets = numbered_entries(folder, "test_data_set");
    const TensorMap inputs =
        sets.empty() ? TensorMap() : read_input_set(sets.begin()->second, model.inputs);
    return tasks_of(validator_->subjects_in(model, inputs), folder + ": ");
  }

  const Options& options_;
  std::optional<Validator> validator_;
};

}  // namespace

void check_pack(const Options& options) {
  if (!std::filesystem::is_regular_file(options.target) || !options.target.ends_with(".so")) {
    refuse("{}: expected a pack's file, whose name ends in .so", options.target);
  }

  std::vector<Finding> findings;
  std::vector<Finding> unprinted;
  const auto collect = [&](const Finding& finding) {
    if (!options.json && !unprinted.empty() && unprinted.back().subject != finding.subject) {
      print_text(std::exchange(unprinted, {}));
    }
    unprinted.push_back(finding);
    findings.push_back(finding);
  };

  Checker checker(options);
  run_isolated(checker.root(), options.timeout_seconds, collect);
  if (options.json) {
    print_json(findings);
  } else {
    print_text(unprinted);
  }

  const auto failures = std::count_if(findings.begin(), findings.end(), [](const Finding& each) {
    return each.outcome == Finding::Outcome::kFailed;
  });
  if (failures > 0) {
    fail(StatusCode::kRuntime, "{} of {} checks failed", failures, findings.size());
  }
}

}  // namespace mini_infer::cli
