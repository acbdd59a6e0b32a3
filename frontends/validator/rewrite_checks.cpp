#include "frontends/validator/rewrite_checks.h"

#include <cmath>

#include "frontends/validator/invention.h"
#include "frontends/validator/rehearsal.h"
#include "frontends/validator/samples.h"
#include "host/planner/rewrite_observer.h"

namespace mini_infer::validator {
namespace {

constexpr float kEdges[] = {0, 1, -1, INFINITY, -INFINITY, NAN};

// Where an edge stands among ordinary numbers, it is every so many elements.
constexpr size_t kSparseStep = 7;

// Each other value of a constant needs two more plans, so only small models get them.
constexpr size_t kMostNodesToPlanAgain = 64;
constexpr size_t kMostElementsOfAConstant = 1;

// Integers round otherwise than floats do.
constexpr double kQuantizedTolerance = 5e-2;

// Plans with or without one rewrite. Later phases are left out, so that they get none of its blame.
class Experiment : RewriteObserver {
 public:
  Experiment(const Rewrite& rewrite, bool allows_it) : rewrite_(rewrite), allows_it_(allows_it) {}

  bool has_fired() const { return has_fired_; }
  const std::string& refusal() const { return refusal_; }

 private:
  // The plan has its own copy of the registry.
  bool is_ours(const Rewrite& other) const {
    return other.pack->name == rewrite_.pack->name &&
           &other - other.pack->rewrites.data() == &rewrite_ - rewrite_.pack->rewrites.data();
  }

  Permission permission(const Rewrite& other) const override {
    if (is_ours(other)) {
      return allows_it_ ? Permission::kAlways : Permission::kNever;
    }
    // A fusion could take the node away before its decomposition gets there.
    const bool may_precede = !rewrite_.decomposes() && other.table.phase <= rewrite_.table.phase;
    return other.decomposes() || may_precede ? Permission::kAsUsual : Permission::kNever;
  }

  void on_taken(const Rewrite& other) override { has_fired_ = has_fired_ || is_ours(other); }

  void on_refused(const Rewrite& other, const std::string& reason) override {
    if (is_ours(other)) {
      refusal_ = reason;
    }
  }

  const Rewrite& rewrite_;
  bool allows_it_;
  bool has_fired_ = false;
  std::string refusal_;
};

// A model's plans with and without the rewrite.
class Comparison {
 public:
  Comparison(const Environment& environment, const Rewrite& rewrite, const Graph& model)
      : rewrite_(rewrite), with_(Status()), without_(Status()) {
    const auto plan = [&] { return plan_model(environment, model); };
    {
      const Experiment experiment(rewrite, true);
      with_ = capture(plan);
      has_fired_ = experiment.has_fired();
      refusal_ = experiment.refusal();
    }
    if (has_fired_ || !with_.ok()) {
      const Experiment experiment(rewrite, false);
      without_ = capture(plan);
    }

    // If both fail, the model is at fault.
    if (without_.ok()) {
      with_.status().check();
    }
  }

  bool has_fired() const { return has_fired_ && with_.ok(); }
  const std::string& refusal() const { return refusal_; }

  bool runs(const TensorsByName& inputs) const {
    const Result<Results> results = run(with_, true, inputs);
    if (!results.ok() && without_.ok() && run(without_, false, inputs).ok()) {
      results.status().check();
    }
    return results.ok();
  }

  // Returns false if there is nothing to compare with, as for an operator without a plugin.
  bool expect_same_answers(const TensorsByName& inputs) const {
    const Result<Results> expected = run(without_, false, inputs);
    if (!expected.ok()) {
      return false;
    }

    const int phase = rewrite_.table.phase;
    const bool quantizes = phase >= MI_PHASE_QUANTIZE && phase < MI_PHASE_DECOMPOSE;
    expect_same(run(with_, true, inputs).value(), expected.value(),
                quantizes ? kQuantizedTolerance : tolerance_of({}, Precision::kFp32),
                "it changes the answer");
    return true;
  }

 private:
  // A run may plan a body.
  Result<Results> run(const Result<InferencePlan>& plan, bool allows_it,
                      const TensorsByName& inputs) const {
    const Experiment experiment(rewrite_, allows_it);
    return capture([&] { return run_model(plan.value(), inputs); });
  }

  const Rewrite& rewrite_;
  Result<InferencePlan> with_;
  Result<InferencePlan> without_;
  bool has_fired_ = false;
  std::string refusal_;
};

Tensor with_edge(const Tensor& tensor, float edge, size_t step) {
  Tensor result = Tensor::create(tensor.dtype(), tensor.shape()).value();
  sdk::TypeList<float, double, Half, BFloat16>::visit(
      tensor.dtype(), [&]<class T>(sdk::TypeTag<T> /*type*/) {
        for (size_t index = 0; index < result.size(); ++index) {
          result.elements<T>()[index] =
              index % step == 0 ? static_cast<T>(edge) : tensor.elements<const T>()[index];
        }
      });
  return result;
}

bool has_edges(DataType dtype) {
  return dtype == DataType::kFloat32 || dtype == DataType::kFloat64 || is_16_bit_float(dtype);
}

// A sample in which the rewrite fires.
struct Firing {
  std::string name;
  Sample sample;
  Comparison comparison;
};

bool try_edges_of_inputs(const Firing& firing) {
  bool compared = false;
  for (const auto& entry : firing.sample.inputs) {
    if (!has_edges(entry.second.dtype())) {
      continue;
    }
    for (const float edge : kEdges) {
      for (const size_t step : {size_t{1}, kSparseStep}) {
        TensorsByName inputs = firing.sample.inputs;
        inputs[entry.first] = with_edge(entry.second, edge, step);
        compared |= with_context(
            [&] { return fmt::format("with {} in the input '{}'", edge, entry.first); },
            [&] { return firing.comparison.expect_same_answers(inputs); });
      }
    }
  }
  return compared;
}

// A rewrite that looks at a constant's place, but not at its value, fires for these too.
bool try_edges_of_constants(const Environment& environment, const Rewrite& rewrite,
                            const Sample& sample) {
  bool compared = false;
  for (const auto& entry : sample.model.constants) {
    const Constant& constant = entry.second;
    if (sample.model.nodes.size() > kMostNodesToPlanAgain || !has_edges(constant.dtype) ||
        element_count(constant.shape) > kMostElementsOfAConstant) {
      continue;
    }

    for (const float edge : kEdges) {
      Graph model = sample.model;
      model.constants[entry.first] = Constant::of(with_edge(constant.load().value(), edge, 1));
      compared |= with_context(
          [&] { return fmt::format("with {} as the constant '{}'", edge, entry.first); },
          [&] {
            const Comparison comparison(environment, rewrite, model);
            return comparison.has_fired() && comparison.expect_same_answers(sample.inputs);
          });
    }
  }
  return compared;
}

// Single nodes of the operator that the rewrite starts from, in its newest version.
std::vector<SampleSource> made_up_samples(const Environment& environment, const Rewrite& rewrite) {
  int version = 0;
  for (const auto& pack : environment.registry.loaded().packs) {
    for (const Schema& schema : pack->schemas) {
      if (schema.op == rewrite.op) {
        version = std::max({version, schema.table.first_version,
                            std::min(schema.table.last_version, kFarVersion)});
      }
    }
  }

  std::vector<SampleSource> samples;
  if (const Schema* schema = environment.registry.find_schema(rewrite.op, version)) {
    for (const Probe& probe : invent_probes(environment, *schema, version, "")) {
      samples.push_back({"a made-up node of " + probe.describe(),
                         [sample = sample_of(probe)] { return sample; }});
    }
  }
  return samples;
}

std::vector<Check> checks_of(const Environment& environment, const Rewrite& rewrite,
                             std::vector<Firing> found) {
  const auto firings = std::make_shared<const std::vector<Firing>>(std::move(found));
  const auto in_each = [firings](const std::function<bool(const Firing&)>& check) {
    bool applied = false;
    for (const Firing& firing : *firings) {
      applied |= with_context([&] { return "in " + firing.name; }, [&] { return check(firing); });
    }
    return applied;
  };

  const auto answers = [](const Firing& firing) {
    return firing.comparison.expect_same_answers(firing.sample.inputs);
  };
  const auto edges = [&environment, &rewrite](const Firing& firing) {
    const bool in_inputs = try_edges_of_inputs(firing);
    return try_edges_of_constants(environment, rewrite, firing.sample) || in_inputs;
  };
  return {{"fires", [] { return true; }},
          {"answers", [=] { return in_each(answers); }},
          {"edges", [=] { return in_each(edges); }}};
}

Preparation prepare_rewrite(const Environment& environment, const Rewrite& rewrite,
                            std::vector<SampleSource> sources) {
  if (!rewrite.device.empty() && rewrite.device != environment.config.device.type) {
    return {.advice = fmt::format("it is for the device {0}: use --device {0}", rewrite.device)};
  }
  std::ranges::move(made_up_samples(environment, rewrite), std::back_inserter(sources));

  std::vector<Firing> firings;
  std::string refusal;
  for (const SampleSource& source : sources) {
    // A sample that does not load is reported by itself.
    const Result<Sample> sample = capture(source.load);
    if (!sample.ok()) {
      continue;
    }

    with_context([&] { return "in " + source.name; },
                 [&] {
                   Comparison comparison(environment, rewrite, sample.value().model);
                   if (comparison.has_fired() && comparison.runs(sample.value().inputs)) {
                     firings.push_back({source.name, sample.value(), std::move(comparison)});
                   } else if (refusal.empty() && !comparison.refusal().empty()) {
                     refusal = fmt::format("\nin {}, its patch was refused: {}", source.name,
                                           comparison.refusal());
                   }
                 });
  }

  if (firings.empty()) {
    return {.advice =
                "it never fired. Give it a model that has its pattern, as an example in the "
                "pack or with --case" +
                refusal};
  }
  return {checks_of(environment, rewrite, std::move(firings))};
}

}  // namespace

Subject rewrite_subject(const Environment& environment, const Rewrite& rewrite,
                        const std::vector<SampleSource>& samples) {
  const std::string name =
      fmt::format("the rewrite {} at {}", rewrite.name, rewrite.op.to_string());

  // Two may have one name, and neither vouches for the other.
  return {
      name, fmt::format("{} #{}", name, &rewrite - environment.pack.rewrites.data()),
      [&environment, &rewrite, samples] { return prepare_rewrite(environment, rewrite, samples); }};
}

}  // namespace mini_infer::validator
