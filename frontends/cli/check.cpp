#include <algorithm>
#include <filesystem>
#include <set>

#include "frontends/cli/inputs.h"
#include "frontends/cli/isolation.h"
#include "frontends/cli/reports.h"
#include "frontends/cli/restart.h"
#include "frontends/cli/target.h"
#include "frontends/validator/validator.h"
#include "host/core/error.h"
#include "host/registry/script_packs.h"

namespace mini_infer::cli {
namespace {

using Outcome = Finding::Outcome;
using Sequel = Task::Sequel;
using validator::Sample;
using validator::SampleSource;
using validator::Validator;

constexpr const char* kFirstCheck = "runs";

Sequel prepare_checks(const std::string& name, const validator::Subject& subject) {
  const validator::Preparation preparation = subject.prepare();
  if (preparation.checks.empty()) {
    return {.why_skipped = preparation.advice};
  }

  Sequel sequel;
  for (const validator::Check& check : preparation.checks) {
    sequel.tasks.push_back(
        {name, check.name, [check] { return check.run() ? Sequel() : Sequel{.why_skipped = ""}; }});
  }
  return sequel;
}

Sequel tasks_of(const std::vector<validator::Subject>& subjects, const std::string& prefix = "") {
  Sequel sequel;
  for (const validator::Subject& subject : subjects) {
    const std::string name = prefix + subject.name;
    sequel.tasks.push_back(
        {name, kFirstCheck, [=] { return prepare_checks(name, subject); }, subject.tries});
  }
  return sequel;
}

Sample read_case(const std::string& folder) {
  Sample sample{OnnxParser::parse_file(folder + "/model.onnx").value()};
  if (const auto sets = numbered_entries(folder, "test_data_set"); !sets.empty()) {
    sample.inputs = read_input_set(sets.begin()->second, sample.model.inputs);
    sample.answers = read_numbered_tensors(sets.begin()->second, "output", sample.model.outputs);
  }
  return sample;
}

// It lives in the parent, but only children call it, so the parent never loads a pack.
class Checker {
 public:
  Checker(const Options& options, EngineConfig config)
      : options_(options), config_(std::move(config)) {}

  Task root() {
    return {options_.target, "load", [this] { return load(); }};
  }

 private:
  Sequel load() {
    validator_.emplace(options_.target, config_);

    std::vector<SampleSource> samples = validator_->examples();
    const size_t example_count = samples.size();
    for (const std::string& folder : options_.folders) {
      samples.push_back({folder, [folder] { return read_case(folder); }});
    }

    Sequel sequel = tasks_of(validator_->subjects(samples));
    for (size_t index = 0; index < samples.size(); ++index) {
      const SampleSource& sample = samples[index];
      if (index < example_count) {
        sequel.tasks.push_back({sample.name, "model", [=, this] { return run_example(sample); }});
      } else {
        sequel.tasks.push_back({sample.name, "answers", [=, this] { return verify(sample.name); }});
      }
      sequel.tasks.push_back({sample.name, "nodes", [=, this] { return take_nodes(sample); }});
    }
    sequel.tasks.push_back({options_.target, "unload", [this] {
                              validator_.reset();
                              return Sequel();
                            }});
    return sequel;
  }

  Sequel run_example(const SampleSource& example) const {
    validator_->run(example.load());
    return {};
  }

  Sequel verify(const std::string& folder) const {
    for (const bool optimize : {false, true}) {
      EngineConfig config = validator_->config();
      config.optimize = optimize;
      if (const std::string problem = verify_case(folder, config).problem; !problem.empty()) {
        fail(StatusCode::kRuntime, "{} rewrites: {}", optimize ? "with" : "without", problem);
      }
    }
    return {};
  }

  Sequel take_nodes(const SampleSource& sample) const {
    return tasks_of(validator_->subjects_in(sample.load()), sample.name + ": ");
  }

  const Options& options_;
  EngineConfig config_;
  std::optional<Validator> validator_;
};

// Prints each subject as it ends. What could not be tried waits, since a sample may yet try it.
class Report {
 public:
  explicit Report(const Options& options) : options_(options) {}

  void collect(const Finding& finding) {
    if (finding.check == kFirstCheck && finding.outcome == Outcome::kSkipped) {
      untried_.push_back(finding);
    } else {
      tried_.insert(finding.tries);
      add(finding);
    }
  }

  void finish() {
    for (Finding finding : untried_) {
      if (tried_.insert(finding.tries).second) {
        finding.check = "tried";
        finding.outcome = options_.allows_untried ? Outcome::kSkipped : Outcome::kFailed;
        add(finding);
      }
    }

    if (options_.json) {
      print_json(findings_);
    } else {
      print_text(unprinted_);
    }
    const auto failures = std::ranges::count(findings_, Outcome::kFailed, &Finding::outcome);
    if (failures > 0) {
      fail(StatusCode::kRuntime, "{} of {} checks failed", failures, findings_.size());
    }
  }

 private:
  void add(const Finding& finding) {
    if (!options_.json && !unprinted_.empty() && unprinted_.back().subject != finding.subject) {
      print_text(std::exchange(unprinted_, {}));
    }
    unprinted_.push_back(finding);
    findings_.push_back(finding);
  }

  const Options& options_;
  std::vector<Finding> findings_;
  std::vector<Finding> unprinted_;
  std::vector<Finding> untried_;
  std::set<std::string> tried_;
};

}  // namespace

void check_pack(const Options& options) {
  const bool has_suffix = options.target.ends_with(".so") || is_script_pack(options.target);
  if (!std::filesystem::is_regular_file(options.target) || !has_suffix) {
    refuse("{}: expected a pack's file, whose name ends in .so or {}", options.target,
           kScriptSuffix);
  }
  restart_for_packs(options, {options.target});

  Options flags = options;
  flags.target.clear();
  Checker checker(options, resolve_config(flags).engine);

  Report report(options);
  run_isolated(checker.root(), options.timeout_seconds,
               [&](const Finding& finding) { report.collect(finding); });
  report.finish();
}

}  // namespace mini_infer::cli
