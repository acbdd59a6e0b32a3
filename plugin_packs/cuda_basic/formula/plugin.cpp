// Runs a Formula, or an elementwise operator by itself, as a kernel that is compiled for it.
#include <atomic>
#include <bit>

#include "kernels/cuda/compiler/source_kernel.h"
#include "plugin_packs/common/cuda/workspace.h"
#include "plugin_packs/common/expression/grouping.h"
#include "plugin_packs/cuda_basic/formula/scheduler.h"
#include "plugin_packs/cuda_basic/group_moments.h"

namespace mini_infer::cuda_packs::formula {
namespace {

using expression::Integers;

// The kernels count in 32 bits, and a block may reach this far past the end.
constexpr int64_t kMostElements = INT32_MAX - 2048;

// The kernels that a plan needs. The host makes all of a plan's plugins before it initialises any,
// so the last to be initialised can compile them side by side.
class Backlog {
 public:
  static std::shared_ptr<Backlog> of_this_thread() {
    thread_local std::weak_ptr<Backlog> current;
    std::shared_ptr<Backlog> backlog = current.lock();
    current = backlog = backlog ? backlog : std::make_shared<Backlog>();
    return backlog;
  }

  void add(cuda::SourceKernel* kernel) {
    if (std::ranges::find(kernels_, kernel) == kernels_.end()) {
      kernels_.push_back(kernel);
    }
  }

  void compile(const Setup& setup) const {
    const std::filesystem::path folder = cuda::KernelCache::usual_folder();
    const cuda::KernelCache cache(folder);
    std::atomic<int> compiled = 0;
    setup.parallel_for(std::ssize(kernels_), [&](int64_t index, int /*worker*/) {
      compiled += kernels_[index]->compile(cache) ? 1 : 0;
    });

    if (compiled > 0 && !cache.is_usable() && !folder.empty()) {
      log(MI_LOG_INFO, "compiled kernels are not kept, since ", folder.string(),
          " is not a folder that only this user can write to");
    }
  }

 private:
  std::vector<cuda::SourceKernel*> kernels_;
};

// The prelude's Size, which divides an index by a multiplication.
struct KernelSize {
  int32_t value;
  uint32_t multiplier;
  uint32_t shift;

  // A larger one belongs to an empty tensor, or to a step that is never taken.
  explicit KernelSize(int64_t size)
      : value(static_cast<int32_t>(std::clamp<int64_t>(size, -INT32_MAX, INT32_MAX))) {
    const uint32_t divisor = std::max(value, 1);
    shift = std::bit_width(divisor - 1);
    multiplier = (((uint64_t{1} << shift) - divisor) << 32) / divisor + 1;
  }
};

int64_t value_of(const SizeArgument& argument, const Integers& symbols) {
  const int64_t size = argument.size.at(symbols);
  return argument.piece == 1 ? size : cuda::ceil_div(size, argument.piece);
}

// At any precision. Reading it as it comes saves a conversion.
bool comes_in_float32(Value value) {
  const bool is_given = !value.producer() && !value.is_constant();
  return is_given || value.producer().is(kGroupMoments, fusion::kCuda.domain);
}

struct Variant {
  Source source;
  cuda::SourceKernel* kernel;
};

class FormulaPlugin : public SimpleCUDAPlugin<FormulaPlugin> {
 public:
  using Types = AnyType;
  static constexpr int kTypedInput = -1;

  struct State {
    const Variant* variant;
    std::vector<KernelSize> sizes;
    int blocks;
  };

  bool accept(Node node) {
    std::optional<Expression> expression =
        node.domain().empty() ? read_operator(node) : read_formula(node);
    std::optional<Scheduler> scheduler =
        expression ? Scheduler::of(std::move(*expression)) : std::nullopt;
    if (!scheduler) {
      return false;
    }
    scheduler_ = std::make_shared<const Scheduler>(std::move(*scheduler));
    backlog_ = Backlog::of_this_thread();
    return true;
  }

  // All are listed in the call for the model's own type.
  void formats(Formats& formats) const {
    if (formats.dtype() != formats.node().output().dtype()) {
      return;
    }
    for (const bool channels_last : {false, true}) {
      if (scheduler_->can_write(channels_last)) {
        add_formats(formats, channels_last);
      }
    }
  }

  void initialize(const Setup& setup) {
    std::vector<Storage> storages;
    const auto add_storage = [&](const Tensor& tensor) {
      storages.push_back({tensor.dtype(), tensor.layout() == kChannelsLast});
    };
    for (const int port : ports_) {
      add_storage(setup.input(port));
    }
    for (int index = 0; index < setup.output_count(); ++index) {
      add_storage(setup.output(index));
    }

    std::vector<Variant> variants;
    for (Source& source : scheduler_->sources(storages)) {
      cuda::SourceKernel* kernel = &cuda::SourceKernel::of(std::exchange(source.text, {}));
      variants.push_back({std::move(source), kernel});
      backlog_->add(kernel);
    }
    variants_ = std::make_shared<const std::vector<Variant>>(std::move(variants));

    if (const std::shared_ptr<Backlog> backlog = std::move(backlog_); backlog.use_count() == 1) {
      backlog->compile(setup);
    }
  }

  State configure(const Setup& setup) const {
    const Integers symbols = symbol_values(setup);
    check_sizes(scheduler_->expression(), symbols, kMostElements);
    const Variant& variant = *std::ranges::find_if(*variants_, [&](const Variant& each) {
      return std::ranges::all_of(each.source.assumed_multiples, [&](const Size& size) {
        return size.at(symbols) % each.source.lanes == 0;
      });
    });
    const Source& source = variant.source;
    variant.kernel->load();

    int64_t threads = 1;
    for (const SizeArgument& factor : source.threads) {
      threads *= value_of(factor, symbols);
    }
    require(scheduler_->reduces() || threads <= kMostElements, "a tensor of ",
            setup.output().size(), " elements is too large for the CUDA kernels");

    State state{&variant, {}, static_cast<int>(cuda::ceil_div(threads, source.block_threads))};
    for (const SizeArgument& argument : source.sizes) {
      state.sizes.emplace_back(value_of(argument, symbols));
    }
    for (size_t input = 0; input < ports_.size(); ++input) {
      const Tensor x = setup.input(ports_[input]);
      if (source.readings[input].is_in_place && x.dtype() == setup.output().dtype() &&
          x.size() == setup.output().size()) {
        setup.offer_in_place(ports_[input]);
      }
    }
    return state;
  }

  void enqueue(const Call& call, State& state) const {
    std::vector<const void*> pointers;
    pointers.reserve(ports_.size() + call.output_count() + 1);
    for (const int port : ports_) {
      pointers.push_back(call.input(port).raw());
    }
    for (int index = 0; index < call.output_count(); ++index) {
      pointers.push_back(call.output(index).raw());
    }
    pointers.push_back(state.variant->source.may_fault ? index_fault(call) : nullptr);

    std::vector<void*> arguments;
    arguments.reserve(pointers.size() + state.sizes.size());
    for (const void*& pointer : pointers) {
      require_aligned({pointer});
      arguments.push_back(&pointer);
    }
    for (KernelSize& size : state.sizes) {
      arguments.push_back(&size);
    }
    state.variant->kernel->launch(state.blocks, state.variant->source.block_threads,
                                  arguments.data(), get_cuda_stream(call));
  }

 private:
  // An axis of an input, or with a port past the inputs, of the output.
  struct Axis {
    int port;
    int axis;
  };

  Expression read_formula(Node node) {
    Expression expression = node.param<expression::FormulaParam>().get();
    ports_.resize(expression.input_count);
    std::iota(ports_.begin(), ports_.end(), 0);
    if (expression.symbol_count > 0) {
      sizes_port_ = expression.input_count;
    }
    return expression;
  }

  std::optional<Expression> read_operator(Node node) {
    std::optional<expression::Formula> formula =
        expression::express(fusion::kCuda, {node}, {node.output()});
    if (!formula) {
      return std::nullopt;
    }
    for (const Value input : formula->inputs) {
      ports_.push_back(0);
      while (node.input(ports_.back()) != input) {
        ++ports_.back();
      }
    }

    symbol_axes_.resize(formula->symbols.size());
    for (int port = 0; port <= node.input_count(); ++port) {
      const Value value = port < node.input_count() ? node.input(port) : node.output();
      for (int axis = 0; value && axis < value.rank(); ++axis) {
        for (size_t symbol = 0; symbol < symbol_axes_.size(); ++symbol) {
          if (formula->symbols[symbol].is(value.dim(axis))) {
            symbol_axes_[symbol] = {port, axis};
          }
        }
      }
    }
    return std::move(formula->expression);
  }

  Integers symbol_values(const Call& call) const {
    if (sizes_port_) {
      return call.input(*sizes_port_).to_vector<int64_t>();
    }
    Integers values;
    for (const auto [port, axis] : symbol_axes_) {
      values.push_back((port < call.input_count() ? call.input(port) : call.output()).dim(axis));
    }
    return values;
  }

  // The best layouts for this output's. Without rows, reading against an input's layout still
  // costs less than converting it first, so those formats follow.
  void add_formats(Formats& formats, bool writes_channels_last) const {
    constexpr float kCostOfCrossing = 0.4F;
    constexpr size_t kMostCrossedAlone = 3;

    const std::vector<std::optional<bool>> best = scheduler_->best_layouts(writes_channels_last);
    std::vector<bool> layouts;
    std::vector<size_t> crossable;
    for (size_t input = 0; input < best.size(); ++input) {
      layouts.push_back(best[input].value_or(writes_channels_last));
      if (best[input] && !scheduler_->reduces() &&
          !formats.node().input(ports_[input]).is_constant()) {
        crossable.push_back(input);
      }
    }
    add_types(formats, layouts, writes_channels_last, 0);

    std::vector<bool> all_crossed = layouts;
    for (const size_t input : crossable) {
      all_crossed[input].flip();
      if (crossable.size() > 1 && crossable.size() <= kMostCrossedAlone) {
        std::vector<bool> one_crossed = layouts;
        one_crossed[input].flip();
        add_types(formats, one_crossed, writes_channels_last, kCostOfCrossing / 2);
      }
    }
    if (!crossable.empty()) {
      add_types(formats, all_crossed, writes_channels_last, kCostOfCrossing);
    }
  }

  // In the precision's type, and in the model's.
  void add_types(Formats& formats, const std::vector<bool>& reads_channels_last,
                 bool writes_channels_last, float cost) const {
    const Node node = formats.node();
    const DataType narrow = storage_type(node.precision());
    for (const DataType for_float32 : {narrow, DataType::kFloat32}) {
      const auto stored = [&](Value value) {
        return value.dtype() == DataType::kFloat32 && !comes_in_float32(value) ? for_float32
                                                                               : value.dtype();
      };

      Format& format = formats.add().cost(cost).on_host(sizes_port_.value_or(-1));
      for (size_t input = 0; input < ports_.size(); ++input) {
        const Value value = node.input(ports_[input]);
        const bool channels_last = reads_channels_last[input] && value.rank() >= 3;
        for (int port = 0; port < node.input_count(); ++port) {
          if (node.input(port) == value) {
            format.input(port, stored(value)).input(port, channels_last ? kChannelsLast : kLinear);
          }
        }
      }
      for (int index = 0; index < node.output_count(); ++index) {
        format.output(index, stored(node.output(index)))
            .output(index, writes_channels_last ? kChannelsLast : kLinear);
      }
      if (narrow == DataType::kFloat32) {
        break;
      }
    }
  }

  std::shared_ptr<const Scheduler> scheduler_;
  std::vector<int> ports_;  // Of the expression's inputs, which leave out numbers.
  std::optional<int> sizes_port_;
  std::vector<Axis> symbol_axes_;
  std::shared_ptr<Backlog> backlog_;
  std::shared_ptr<const std::vector<Variant>> variants_;
};

bool register_formulas() {
  expression::register_formulas(fusion::kCuda, [](const Expression& expression) {
    return Scheduler::of(expression).has_value();
  });
  add_plugin<FormulaPlugin>(fusion::kCuda.domain, expression::kFormula);
  for (const char* op_type : expression::elementwise_operators()) {
    add_plugin<FormulaPlugin>("", op_type);
  }
  return true;
}

MINI_INFER_ON_LOAD register_formulas();

}  // namespace
}  // namespace mini_infer::cuda_packs::formula
