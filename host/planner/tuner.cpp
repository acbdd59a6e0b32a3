#include "host/planner/tuner.h"

#include <chrono>
#include <limits>
#include <numeric>

#include "host/planner/tactic_cache.h"

namespace mini_infer {
namespace {

constexpr int kTrials = 3;

// A device's kernel can be shorter than its launch, so several are recorded and replayed as one.
constexpr int kRecordedRepeats = 8;

// Repeated, this byte is an ordinary number in every float type. Zeros can run faster than real
// data.
constexpr uint8_t kFloatByte = 0x3c;

double time_on_cpu(SoloCall& call) {
  using Clock = std::chrono::steady_clock;

  double best = std::numeric_limits<double>::infinity();
  for (int trial = 0; trial < kTrials; ++trial) {
    const Clock::time_point start = Clock::now();
    call.enqueue();
    best = std::min(best, std::chrono::duration<double>(Clock::now() - start).count());
  }
  return best;
}

double time_on_device(SoloCall& call, Stream& stream, bool recordable) {
  const auto repeat = [&] {
    for (int each = 0; each < kRecordedRepeats; ++each) {
      call.enqueue();
    }
  };
  std::optional<Stream::Object> recording;
  if (recordable && stream.can_record()) {
    recording = stream.record(repeat);
  }

  // Queued back to back, so that only the first trial waits for its launch.
  std::vector<Stream::Object> events;
  for (int trial = 0; trial <= kTrials; ++trial) {
    if (recording) {
      stream.replay(*recording);
    } else {
      repeat();
    }
    events.push_back(stream.record_event());
  }
  stream.synchronize();

  double best = std::numeric_limits<double>::infinity();
  for (int trial = 0; trial < kTrials; ++trial) {
    best = std::min(best, stream.seconds_between(events[trial], events[trial + 1]));
  }
  return best / kRecordedRepeats;
}

}  // namespace

int64_t result_size(const std::vector<Operand>& operands, size_t input_count) {
  const Shape& shape = operands[input_count].shape;
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

bool is_worth_a_guess(const std::vector<Operand>& operands, const Shape& factors,
                      const MemoryBudget& budget) {
  constexpr size_t kMostBytes = size_t{256} << 20;
  constexpr double kMostOperations = 3e10;

  size_t bytes = 0;
  for (const Operand& operand : operands) {
    bytes += operand.is_present() ? operand.bytes() : 0;
  }
  const double operations =
      std::accumulate(factors.begin(), factors.end(), 1.0, std::multiplies<double>());
  return bytes <= kMostBytes && budget.has_room(bytes) && operations <= kMostOperations;
}

std::string Tuner::best_tactic(Choice& choice, std::vector<Operand> operands) {
  return look_up_or_race(choice, std::move(operands), false);
}

std::string Tuner::best_tactic_as_initialised(Choice& choice, std::vector<Operand> operands) {
  return look_up_or_race(choice, std::move(operands), true);
}

std::string Tuner::look_up_or_race(Choice& choice, std::vector<Operand> operands,
                                   bool is_initialised) {
  const auto [entry, is_new] = winners_.try_emplace(key_of(choice, operands));
  auto& [key, winner] = *entry;
  if (!is_new) {
    return winner;
  }

  const TacticCache cache(planning_.config.cache_dir);
  if (const std::optional<std::string> cached = cache.find(key)) {
    return winner = *cached;
  }

  const auto tactics = SoloCall(planning_, *choice.node, choice.plugin, operands).tactics();
  if (tactics.size() <= 1) {
    return winner = tactics.empty() ? "" : tactics[0];
  }

  if (planning_.config.on_tuning) {
    planning_.config.on_tuning(progress_.first, progress_.second);
  }
  winner = race(choice, std::move(operands), tactics, is_initialised);
  cache.store(key, winner);
  return winner;
}

std::string Tuner::key_of(const Choice& choice, const std::vector<Operand>& operands) const {
  const ir::Node& node = *choice.node;
  const Pack& pack = *choice.plugin.creator().pack;

  std::string key =
      fmt::format("{}; {} threads; {} {}; {} {}; precision {}", planning_.backend->description(),
                  planning_.pool.size(), pack.name, pack.build, node.op.to_string(), node.version,
                  static_cast<int>(node.precision));
  for (const auto& [name, field] : node.fields) {
    key += fmt::format("; {}={}", name, field->fingerprint());
  }
  for (size_t port = 0; port < operands.size(); ++port) {
    const bool constant =
        port < node.inputs.size() && node.inputs[port] && node.inputs[port]->constant;
    key += fmt::format("; {}{}{}", constant ? "constant " : "",
                       operands[port].representation.to_string(), to_string(operands[port].shape));
  }
  return key;
}

std::string Tuner::race(const Choice& choice, std::vector<Operand> operands,
                        const std::vector<std::string>& tactics, bool is_initialised) const {
  for (size_t port = 0; port < choice.format.inputs.size(); ++port) {
    Operand& input = operands[port];
    if (!input.is_present() || input.storage.data() || choice.format.inputs[port].packed) {
      continue;
    }

    // Integers may be indices, and only 0 is sure to be a valid one.
    const uint8_t byte = is_float(input.representation.dtype) ? kFloatByte : 0;
    const bool on_device = input.representation.on_device;
    input.storage = planning_.allocate(input.bytes(), on_device);
    if (on_device) {
      planning_.stream.fill(input.storage.data(), byte, input.bytes());
    } else {
      std::memset(input.storage.data(), byte, input.bytes());
    }
  }

  std::string winner;
  double best = std::numeric_limits<double>::infinity();
  for (const std::string& tactic : tactics) {
    const Result<double> seconds =
        capture([&] { return time(choice, operands, tactic, is_initialised); });
    log(LogLevel::kDebug, fmt::format("{}, tactic {}: {}", choice.node->describe(), tactic,
                                      seconds.ok() ? fmt::format("{:.1f} us", seconds.value() * 1e6)
                                                   : seconds.status().message()));
    if (seconds.ok() && seconds.value() < best) {
      best = seconds.value();
      winner = tactic;
    }
  }
  return winner;
}

double Tuner::time(const Choice& choice, const std::vector<Operand>& operands,
                   const std::string& tactic, bool is_initialised) const {
  Plugin plugin = is_initialised ? choice.plugin.clone()
                                 : Plugin::create(choice.plugin.creator(), *choice.node).value();
  SoloCall call(planning_, *choice.node, plugin, operands, tactic);
  if (!is_initialised) {
    call.initialize();
  }
  call.configure();

  // The first run pays for loading code and touching memory.
  call.enqueue();
  planning_.stream.synchronize();
  return plugin.on_device() ? time_on_device(call, planning_.stream, plugin.is_recordable())
                            : time_on_cpu(call);
}

}  // namespace mini_infer
