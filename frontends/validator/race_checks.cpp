#include <ctime>

#include "frontends/validator/checks.h"
#include "frontends/validator/together.h"

namespace mini_infer::validator {
namespace {

using Outputs = std::vector<Operand>;

// A node grows until its plugin splits the work, into shares that take many turns.
constexpr int64_t kGrowth = 16;
constexpr int64_t kMostElements = int64_t{1} << 19;
constexpr double kEnoughSeconds = 0.001;
constexpr double kMostSeconds = 0.02;

constexpr int kRoundsInTurns = 3;

constexpr int kRunsOfEachClone = 16;
constexpr int kTurnsOfClones = 64;
constexpr int kMostRunsOfEachClone = 20'000;

int64_t largest_tensor(const Specimen& specimen) {
  int64_t largest = specimen.largest_output();
  for (const auto& [tensor, is_constant] : specimen.probe().inputs) {
    if (tensor && !is_constant) {
      largest = std::max<int64_t>(largest, tensor.size());
    }
  }
  return largest;
}

// With a larger batch if the rule allows that, and otherwise larger along another axis.
std::unique_ptr<Specimen> enlarged(const Exhibit& exhibit, const Specimen& specimen) {
  const Probe& probe = specimen.probe();
  const int64_t factor =
      std::min(kGrowth, kMostElements / std::max<int64_t>(largest_tensor(specimen), 1));
  if (factor < 2 || probe.inputs.empty() || !probe.inputs[0].tensor ||
      probe.inputs[0].is_constant) {
    return nullptr;
  }

  const Shape& shape = probe.inputs[0].tensor.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    // Replacing a size that stands on several axes would multiply the growth.
    if (shape[axis] == 0 || (axis > 0 && std::ranges::count(shape, shape[axis]) > 1)) {
      continue;
    }
    const int64_t awkward = shape[axis] * factor + 1;
    auto larger = exhibit.variant(probe.resized(shape[axis], awkward, axis == 0));
    if (larger && largest_tensor(*larger) <= 2 * kMostElements) {
      return larger;
    }
  }
  return nullptr;
}

struct Workload {
  bool is_shared = false;
  double seconds = 0;
};

Workload measure(const Specimen& specimen, const Format& format) {
  const Trial trial(specimen, format);
  Run run(trial);
  run.allocate();

  // The processor's time, which other programs do not lengthen.
  const std::clock_t start = std::clock();
  run.enqueue();
  return {run.workers().has_shared_work(),
          static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC};
}

// Nothing if the plugin works alone at every size.
std::optional<Probe> probe_that_splits(const Exhibit& exhibit) {
  std::optional<Probe> splits;
  std::unique_ptr<Specimen> larger;

  for (const Specimen* specimen = &exhibit.specimen; specimen != nullptr; specimen = larger.get()) {
    const Result<Workload> workload = capture([&] { return measure(*specimen, exhibit.format); });
    if (workload.status().code() == StatusCode::kInvalidArgument) {
      break;
    }

    const auto [is_shared, seconds] = workload.value();
    if (is_shared) {
      splits = specimen->probe();
    }
    if (seconds > (is_shared ? kEnoughSeconds : kMostSeconds)) {
      break;
    }
    larger = enlarged(exhibit, *specimen);
  }
  return splits;
}

void compare_orders(const Exhibit& exhibit) {
  const Specimen& specimen = exhibit.specimen;
  const Trial alone(specimen, exhibit.format, "", "", /*threads=*/1);
  const Results on_one_thread = alone.results();

  const Trial shared(specimen, exhibit.format);
  Run run(shared);
  exhibit.expect_same(run.results(), on_one_thread,
                      fmt::format("it gives another result on {} threads than on one, even when "
                                  "they work one after the other",
                                  shared.threads()));
  const Outputs in_order = run.outputs();

  const auto expect_no_change = [&](Workers::Order order, std::string_view fault) {
    run.workers().set_order(order);
    run.reload(shared.operands());
    run.enqueue();
    if (!run.gives(in_order)) {
      exhibit.expect_same(specimen.decode(run.outputs()), specimen.decode(in_order), fault);
    }
  };
  expect_no_change(Workers::Order::kBackwards,
                   "it has a race: its result depends on the order of its tasks");

  const std::string_view race = "it has a race: its tasks disturb each other when they run at once";
  for (int round = 0; round < kRoundsInTurns; ++round) {
    expect_no_change(Workers::Order::kInTurns, race);
  }
  expect_no_change(Workers::Order::kAtOnce, race);
}

// One context's plugin and memory.
struct Clone {
  Clone(const Trial& trial, const std::vector<Operand>& operands, Stream& stream)
      : run(trial, trial.plugin().clone(), operands, stream) {
    run.allocate();
    run.enqueue();
    alone = run.outputs();
  }

  // Keeps what differs from its result alone. That may be no more than rounding.
  void run_again() {
    run.enqueue();
    if (!run.gives(alone) && others.size() < kRunsOfEachClone) {
      others.push_back(run.outputs());
    }
  }

  Run run;
  Outputs alone;
  std::vector<Outputs> others;
};

void run_clones(const Specimen& specimen, std::deque<Clone>& clones, Pace pace) {
  Together together(static_cast<int>(clones.size()), pace);
  together.run([&](int index) {
    const auto active = specimen.planning().backend->activate();
    const auto goes_on = [&](int runs) {
      return pace == Pace::kAtOnce
                 ? runs < kRunsOfEachClone
                 : runs == 0 || (runs < kMostRunsOfEachClone && together.turns() < kTurnsOfClones);
    };
    for (int runs = 0; goes_on(runs); ++runs) {
      clones[index].run_again();
    }
  });
}

}  // namespace

bool check_threads(const Exhibit& exhibit) {
  if (exhibit.specimen.is_on_device() || !exhibit.specimen.is_repeatable()) {
    return false;
  }
  const std::optional<Probe> probe = probe_that_splits(exhibit);
  if (!probe) {
    return false;
  }

  // An enlarged tensor repeats its elements, and tasks with equal data could mix them up unseen.
  for (const Probe& each : {probe->with_other_data(0), *probe}) {
    const auto specimen = exhibit.variant(each);
    if (specimen && capture([&] { return measure(*specimen, exhibit.format); }).ok()) {
      with_context(
          [&] { return "at " + each.describe(); },
          [&] {
            compare_orders({exhibit.environment, *specimen, exhibit.format, exhibit.reference});
          });
      return true;
    }
  }
  return false;
}

bool check_clones(const Exhibit& exhibit) {
  const Specimen& specimen = exhibit.specimen;
  const Trial trial(specimen, exhibit.format);

  std::deque<Clone> clones;
  for (int index = 0; index < Environment::kStreams; ++index) {
    Stream& stream = *exhibit.environment.streams[index];
    const auto other = exhibit.variant(specimen.probe().with_other_data(index));

    // Other data may be nonsense to the operator.
    const Status status = capture([&] {
      clones.emplace_back(trial, other ? other->operands(exhibit.format) : trial.operands(),
                          stream);
    });
    if (!status.ok()) {
      clones.emplace_back(trial, trial.operands(), stream);
    }
  }

  const auto expect_no_change = [&](std::string_view fault) {
    for (const Clone& clone : clones) {
      for (const Outputs& outputs : clone.others) {
        exhibit.expect_same(specimen.decode(outputs), specimen.decode(clone.alone), fault);
      }
    }
  };

  // What goes wrong with one clone at a time is no race.
  std::ranges::for_each(clones, &Clone::run_again);
  expect_no_change("a clone gives another result when it runs again");

  run_clones(specimen, clones, Pace::kAtOnce);

  // A driver may not expect its calls to be interrupted.
  if (!specimen.is_on_device()) {
    run_clones(specimen, clones, Pace::kInTurns);
  }

  expect_no_change("it has a race: clones that run at once disturb each other");
  return true;
}

}  // namespace mini_infer::validator
