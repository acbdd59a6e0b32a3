#include <cstring>
#include <future>
#include <latch>

#include "frontends/validator/checks.h"

namespace mini_infer::validator {
namespace {

constexpr int kRunsOfEachClone = 16;

bool same_bytes(const std::vector<Operand>& a, const std::vector<Operand>& b) {
  return std::equal(a.begin(), a.end(), b.begin(), [](const Operand& x, const Operand& y) {
    const size_t bytes = x.storage.bytes();
    return bytes == y.storage.bytes() &&
           (bytes == 0 || std::memcmp(x.storage.data(), y.storage.data(), bytes) == 0);
  });
}

// One context's work. Returns each outcome that differs from the one before it.
std::vector<std::vector<Operand>> run_clone(const Trial& trial,
                                            const std::vector<Operand>& operands, Stream& stream) {
  const auto active = trial.specimen().planning().backend->activate();
  Run run(trial, trial.plugin().clone(), operands, stream);
  run.allocate();

  std::vector<std::vector<Operand>> outcomes;
  for (int repeat = 0; repeat < kRunsOfEachClone; ++repeat) {
    run.enqueue();
    std::vector<Operand> outputs = run.outputs();
    if (outcomes.empty() || !same_bytes(outputs, outcomes.back())) {
      outcomes.push_back(std::move(outputs));
    }
  }
  return outcomes;
}

// The host records no step whose inputs in host memory may change.
bool would_be_recorded(const Trial& trial) {
  const ir::Node& node = trial.specimen().node();
  for (size_t port = 0; port < node.inputs.size(); ++port) {
    const ir::Value* input = node.inputs[port];
    if (input != nullptr && !input->constant && !trial.format().inputs[port].on_device) {
      return false;
    }
  }
  return trial.plugin().on_device() && trial.plugin().is_recordable() && !node.is_late() &&
         trial.specimen().planning().stream.can_record();
}

}  // namespace

std::unique_ptr<Specimen> Exhibit::variant(const Probe& probe, bool open_batch) const {
  auto other = Specimen::make(environment, probe, {specimen.node().precision, open_batch});
  const auto is_ours = [&](const Format& each) { return label_of(each) == label_of(format); };
  if (other && std::any_of(other->formats().begin(), other->formats().end(), is_ours)) {
    return other;
  }
  return nullptr;
}

bool check_formats(const Exhibit& exhibit) {
  const Results results = Trial(exhibit.specimen, exhibit.format).results();

  if (const Probe& probe = exhibit.specimen.probe(); probe.converter != nullptr) {
    exhibit.expect_same(results, {probe.inputs[0].tensor}, "the conversion changes the values");
  } else {
    exhibit.expect_same(results, exhibit.reference,
                        "this format disagrees with the first at full precision");
  }
  return true;
}

bool check_against_peer(const Exhibit& exhibit) {
  const Probe& probe = exhibit.specimen.probe();

  for (const Creator* creator :
       exhibit.environment.registry.creators(probe.node.op, probe.node.version, "cpu")) {
    if (creator->pack == &exhibit.environment.pack) {
      continue;
    }
    if (const auto peer = Specimen::make(exhibit.environment, probe, {.pack = creator->pack})) {
      exhibit.expect_same(Trial(exhibit.specimen, exhibit.format).results(),
                          Trial(*peer, peer->finest_format()).results(),
                          "it disagrees with the pack " + creator->pack->name);
      return true;
    }
  }
  return false;
}

bool check_tactics(const Exhibit& exhibit) {
  const Trial untimed(exhibit.specimen, exhibit.format);
  const Results expected = untimed.results();

  for (const std::string& tactic : untimed.tactics()) {
    with_context([&] { return "the tactic " + tactic; },
                 [&] {
                   const Trial trial(exhibit.specimen, exhibit.format, tactic);
                   if (trial.tactics() != untimed.tactics()) {
                     report("the list of tactics changes from one plugin to the next");
                   }
                   exhibit.expect_same(trial.results(), expected,
                                       "it disagrees with the untimed plugin");
                 });
  }
  return !untimed.tactics().empty();
}

bool check_serialization(const Exhibit& exhibit) {
  std::string state;
  Results expected;
  {
    const Trial original(exhibit.specimen, exhibit.format);
    state = original.plugin().serialize();
    if (state.empty()) {
      return false;
    }
    expected = original.results();
  }

  const Trial restored(exhibit.specimen, exhibit.format, "", state);
  exhibit.expect_same(restored.results(), expected, "it answers otherwise from its saved state");
  if (restored.plugin().serialize() != state) {
    report("its state changes each time that it is saved and read");
  }
  return true;
}

bool check_clones(const Exhibit& exhibit) {
  const Specimen& specimen = exhibit.specimen;
  const Trial trial(specimen, exhibit.format);

  std::vector<std::vector<Operand>> operands;
  std::vector<Results> alone;
  for (int clone = 0; clone < Environment::kStreams; ++clone) {
    const auto other = exhibit.variant(specimen.probe().with_other_data(clone));
    operands.push_back(other ? other->operands(exhibit.format) : trial.operands());
    alone.push_back(
        Run(trial, trial.plugin().clone(), operands.back(), specimen.planning().stream).results());
  }

  std::latch start(Environment::kStreams);
  std::vector<std::future<std::vector<std::vector<Operand>>>> threads;
  threads.reserve(Environment::kStreams);
  for (int clone = 0; clone < Environment::kStreams; ++clone) {
    threads.push_back(std::async(std::launch::async, [&, clone] {
      start.arrive_and_wait();
      return run_clone(trial, operands[clone], *exhibit.environment.streams[clone]);
    }));
  }
  for (const auto& thread : threads) {
    thread.wait();
  }

  for (int clone = 0; clone < Environment::kStreams; ++clone) {
    for (const std::vector<Operand>& outputs : threads[clone].get()) {
      exhibit.expect_same(specimen.decode(outputs), alone[clone],
                          "clones that run at once disturb each other");
    }
  }
  return true;
}

bool check_recording(const Exhibit& exhibit) {
  const Trial trial(exhibit.specimen, exhibit.format);
  const auto other = exhibit.variant(exhibit.specimen.probe().with_other_data(0));
  if (!would_be_recorded(trial) || !other) {
    return false;
  }

  Stream& stream = exhibit.specimen.planning().stream;
  Run run(trial);
  run.results();
  const Stream::Object recording =
      with_context([] { return "it is declared recordable, but cannot be recorded"; },
                   [&] { return stream.record([&] { run.enqueue(); }); });

  run.reload(other->operands(exhibit.format));
  stream.replay(recording);
  exhibit.expect_same(exhibit.specimen.decode(run.outputs()),
                      Trial(*other, exhibit.format).results(),
                      "it is declared recordable, but a replay on new data is wrong");
  return true;
}

}  // namespace mini_infer::validator
