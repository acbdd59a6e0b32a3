#include "frontends/validator/checks.h"

namespace mini_infer::validator {
namespace {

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
  Probe probe = exhibit.specimen.probe();
  probe.device = "cpu";

  for (const Creator* creator :
       exhibit.environment.registry.creators(probe.node.op, probe.node.version, "cpu")) {
    if (creator->pack == &exhibit.environment.pack && !exhibit.specimen.is_on_device()) {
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
