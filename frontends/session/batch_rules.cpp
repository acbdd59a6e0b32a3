#include "mini_infer/batch_rules.h"

#include <chrono>
#include <random>

#include "frontends/config/scores.h"
#include "frontends/session/joiner.h"
#include "host/core/error.h"

namespace mini_infer {
namespace {

constexpr const char* kMask = "attention_mask";
constexpr const char* kRowsInteract =
    "a row's answer depends on the other rows, as it does with dynamic quantisation";

// Those of `verify`, for the least exact precision that any node has.
double tolerance_for(const EngineConfig& config) {
  const auto of = [](Precision precision) {
    return precision == Precision::kFp32 ? 1e-4 : precision == Precision::kBf16 ? 5e-2 : 1e-2;
  };

  double tolerance = of(config.precision);
  for (const NodeOverride& node : config.nodes) {
    tolerance = std::max(tolerance, of(node.precision.value_or(config.precision)));
  }
  return tolerance;
}

// What made-up rows hold. Of integers, only 0 and 1 are likely to be valid everywhere.
struct Filling {
  double lowest = 0.1;
  double highest = 1;
  int integers_below = 2;
  std::string only_in;  // If not empty, every other input holds zeros.
};

class Trial {
 public:
  // Every open size but the first gets that length.
  Trial(const Session& session, const std::string& mask, int64_t length)
      : session_(session), joiner_(session.plan(), mask), length_(length) {
    // A small model gets several rows, since a class or a flag may stay the same by chance.
    constexpr size_t kFewElements = 4096;
    subject_ = made_up({}, 1, length_);
    if (subject_.tensors.front().size() < kFewElements) {
      subject_ = made_up({}, 6, length_);
    }
  }

  Result<std::vector<Datum>> alone() const { return answer_among({&subject_}, 0); }

  Result<std::vector<Datum>> between(const Filling& filling, int64_t more_length = 0) {
    const BatchPart before = made_up(filling, 1, length_ + more_length);
    const BatchPart after = made_up(filling, 1, length_);
    return answer_among({&before, &subject_, &after}, 1);
  }

  const std::vector<TensorInfo>& inputs() const { return joiner_.inputs(); }

 private:
  using Clock = std::chrono::steady_clock;

  // Made-up inputs may keep a loop from ever ending.
  static constexpr std::chrono::seconds kPatience{20};

  Tensor made_up(const TensorInfo& input, const Filling& filling, const Shape& shape) {
    const bool is_filled = filling.only_in.empty() || filling.only_in == input.name;
    const auto next = [&]() -> double {
      if (input.name == kMask || !is_filled) {
        return input.name == kMask ? 1 : 0;
      }
      const double fraction = std::uniform_real_distribution()(random_);
      return sdk::is_float(input.dtype) ? std::lerp(filling.lowest, filling.highest, fraction)
                                        : std::floor(fraction * filling.integers_below);
    };

    Tensor tensor = Tensor::create(input.dtype, shape).value();
    sdk::AllTypes::visit(input.dtype, [&](auto tag) {
      using T = typename decltype(tag)::Type;
      std::ranges::generate(tensor.elements<T>(),
                            [&] { return static_cast<T>(static_cast<float>(next())); });
    });
    return tensor;
  }

  BatchPart made_up(const Filling& filling, int64_t rows, int64_t length) {
    constexpr size_t kMostBytes = size_t{256} << 20;

    NamedInputs inputs;
    for (const TensorInfo& input : joiner_.inputs()) {
      Shape shape;
      for (const Extent& extent : input.shape) {
        const auto* fixed = std::get_if<int64_t>(&extent);
        shape.push_back(shape.empty() ? rows : fixed != nullptr ? *fixed : length);
      }
      if (const size_t bytes = byte_size(input.dtype, shape).value();
          bytes == 0 || bytes > kMostBytes) {
        refuse("'{}' would be {}", input.name, to_string(shape));
      }
      inputs.emplace_back(input.name, made_up(input, filling, shape));
    }
    return joiner_.part_of(inputs).value();
  }

  Result<std::vector<Datum>> answer_among(const std::vector<const BatchPart*>& parts,
                                          size_t subject) const {
    return capture([&] {
      const Clock::time_point deadline = Clock::now() + kPatience;
      const Session::Request request{.inputs = joiner_.join(parts),
                                     .is_cancelled = [&] { return Clock::now() > deadline; }};
      return joiner_.split(session_.run(request).value().outputs, {}, parts)[subject];
    });
  }

  const Session& session_;
  Joiner joiner_;
  int64_t length_;
  std::mt19937 random_;
  BatchPart subject_;
};

void require_no_obstacle(const Session& session, const std::string& mask) {
  if (const std::string obstacle = Joiner(session.plan(), mask).obstacle(); !obstacle.empty()) {
    refuse("{}", obstacle);
  }
}

// Convolutions may need more than a few pixels.
int64_t length_that_runs(const Session& session) {
  Status failure;
  for (const int64_t length : {8, 64, 224}) {
    failure = Trial(session, "", length).alone().status();
    if (failure.ok()) {
      return length;
    }
    if (failure.code() == StatusCode::kCancelled) {
      break;
    }
  }
  refuse("it could not be tried on made-up rows: {}", failure.message());
}

bool holds_nan(const Datum& output) {
  const auto& tensor = std::get<Tensor>(output);
  return std::ranges::any_of(row_of(tensor, 0, tensor.size()),
                             [](double value) { return std::isnan(value); });
}

void require_independent_rows(Trial trial, double tolerance) {
  const std::vector<Datum> usual = trial.between({}).value();
  if (std::ranges::any_of(usual, holds_nan)) {
    refuse("its answer to made-up rows is NaN, which shows nothing");
  }
  if (!are_close(trial.alone().value(), usual, tolerance)) {
    refuse(kRowsInteract);
  }

  // Neighbours that make the run fail do no harm: each request then runs again by itself.
  const auto require_no_effect_of = [&](const Filling& neighbours, double allowed) {
    const Result<std::vector<Datum>> answer = trial.between(neighbours);
    if (answer.ok() && !are_close(usual, answer.value(), allowed)) {
      refuse(kRowsInteract);
    }
  };

  // The sizes and so the kernels are the same, and not a bit may change, in any precision.
  require_no_effect_of({.lowest = 0, .highest = 0, .integers_below = 1}, 0);
  require_no_effect_of({.lowest = -4, .highest = 4}, 0);

  bool takes_floats = false;
  for (const TensorInfo& input : trial.inputs()) {
    takes_floats |= sdk::is_float(input.dtype);
    if (!sdk::is_float(input.dtype) && input.name != kMask) {
      require_no_effect_of({.integers_below = 10, .only_in = input.name}, 0);
      require_no_effect_of({.integers_below = 128, .only_in = input.name}, 0);
    }
  }

  // For such numbers a kernel may take a more careful way, which rounds differently.
  if (takes_floats) {
    require_no_effect_of({.lowest = -3e4, .highest = 3e4}, tolerance);
    require_no_effect_of({.lowest = NAN, .highest = NAN}, tolerance);
  }
}

void require_harmless_padding(Trial trial, double tolerance) {
  constexpr int64_t kPadding = 21;
  if (!are_close(trial.alone().value(), trial.between({}, kPadding).value(), tolerance)) {
    refuse("padding changes the answer, though '{}' hides it", kMask);
  }
}

}  // namespace

BatchRules BatchRules::find(const Session& session, const EngineConfig& config) {
  BatchRules rules{.tolerance = tolerance_for(config)};

  // A run's own cost is time, and more threads get through more positions in that time.
  rules.cost_of_a_run *= session.plan().threads();
  if (!session.plan().backend()->device().is_cpu()) {
    rules.largest_run = 32768;
    rules.cost_of_a_run = 2048;
  }

  const auto allow_what_is_safe = [&] {
    require_no_obstacle(session, "");
    const int64_t length = length_that_runs(session);
    require_independent_rows(Trial(session, "", length), rules.tolerance);
    rules.joins_rows = true;

    const std::vector<TensorInfo>& inputs = session.plan().inputs();
    const auto mask = std::ranges::find(inputs, kMask, &TensorInfo::name);
    if (mask != inputs.end() && !mask->default_value && mask->shape.size() == 2 &&
        std::holds_alternative<std::string>(mask->shape[1])) {
      require_no_obstacle(session, kMask);
      require_harmless_padding(Trial(session, kMask, length), rules.tolerance);
      rules.mask = kMask;
    }
  };
  rules.reason = capture(allow_what_is_safe).message();

  session.release_memory();
  return rules;
}

}  // namespace mini_infer
