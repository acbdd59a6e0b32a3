#include "host/runtime/state_binder.h"

#include "host/core/text.h"

namespace mini_infer {
namespace {

NamedSizes named_sizes(const Program& program, const std::vector<Datum>& inputs) {
  NamedSizes sizes;
  for (size_t input = 0; input < inputs.size(); ++input) {
    const auto* tensor = std::get_if<Tensor>(&inputs[input]);
    const std::vector<Extent>& declared = program.inputs[input].shape;
    if (tensor == nullptr || tensor->shape().size() != declared.size()) {
      continue;
    }

    for (size_t axis = 0; axis < declared.size(); ++axis) {
      if (const auto* name = std::get_if<std::string>(&declared[axis]); name && !name->empty()) {
        sizes.emplace(*name, tensor->shape()[axis]);
      }
    }
  }
  return sizes;
}

std::optional<size_t> unnamed_batch_axis(const TensorInfo& input) {
  const auto open = std::ranges::find_if(input.shape, [](const Extent& extent) {
    return std::holds_alternative<std::string>(extent);
  });
  if (open == input.shape.end() || !std::get<std::string>(*open).empty()) {
    return std::nullopt;
  }
  return open - input.shape.begin();
}

int64_t batch_of(const std::vector<Datum>& inputs) {
  for (const Datum& input : inputs) {
    if (const auto* tensor = std::get_if<Tensor>(&input); tensor && !tensor->shape().empty()) {
      return tensor->shape().front();
    }
  }
  return 0;
}

}  // namespace

StateBinder::StateBinder(std::shared_ptr<StateData> state)
    : state_(std::move(state)), claim_(state_->claim()) {
  state_->require_usable();
  state_->has_lent_plugin_data = false;
}

void StateBinder::feed(std::vector<Datum>& inputs, ContextResources& resources) {
  resources_ = &resources;
  if (!results_.empty()) {
    commit();
    has_unchecked_runs_ = true;
  }

  const StatePairs& pairs = *state_->pairs;
  for (size_t index = 0; index < pairs.size(); ++index) {
    inputs[pairs[index].input] = state_->entries[index].tensor;
    if (!state_->entries[index].tensor) {
      started_.push_back(index);
    }
  }
  if (started_.empty()) {
    return;
  }

  const NamedSizes settled = named_sizes(*state_->program, inputs);
  const int64_t batch = batch_of(inputs);
  has_empty_feed_ = std::ranges::any_of(inputs, [](const Datum& input) {
    const auto* tensor = std::get_if<Tensor>(&input);
    return tensor != nullptr && *tensor && tensor->size() == 0;
  });

  for (const size_t index : started_) {
    const TensorInfo& input = state_->program->inputs[pairs[index].input];
    Shape shape = first_shape(input, settled);
    if (const auto axis = unnamed_batch_axis(input); axis && assumes_unnamed_batch_) {
      shape[*axis] = batch;
    }
    const Storage zeros = state_->allocate(pairs[index], byte_size(input.dtype, shape).value());

    state_->entries[index].tensor = Tensor::create(input.dtype, shape, zeros).value();
    inputs[pairs[index].input] = state_->entries[index].tensor;
    resources.fill_with_zeros(zeros);
  }
}

void StateBinder::lend(Executor& executor, std::vector<Datum>& inputs) {
  const StatePairs& pairs = *state_->pairs;
  for (size_t index = 0; index < pairs.size(); ++index) {
    if (pairs[index].growth) {
      grow_in_place(index, executor.frame(), inputs[pairs[index].input]);
    } else {
      executor.outputs().lend(pairs[index].output,
                              [this, index](size_t bytes) { return &spare_of(index, bytes); });
    }
  }
}

const Storage& StateBinder::spare_of(size_t index, size_t bytes) {
  Storage& spare = state_->entries[index].spare;
  if (spare.data() == nullptr || spare.bytes() < bytes) {
    // A tensor that has grown once is likely to go on, and must not allocate at every run.
    const size_t room = spare.bytes() > 0 ? bytes + bytes / 2 : bytes;
    resources_->wait_for_run(resources_->run_number() - 1);
    spare = {};
    spare = state_->allocate((*state_->pairs)[index], room);
  }
  return spare;
}

void StateBinder::grow_in_place(size_t index, Frame& frame, Datum& input) {
  const Program& program = frame.program;
  const StatePair& pair = (*state_->pairs)[index];
  const auto [input_slot, axis] = *pair.growth;
  StateData::Entry& entry = state_->entries[index];

  Shape grown = frame.evaluator()(program.slots[program.output_slots[pair.output]].dims);
  const int64_t length = std::exchange(grown[axis], entry.tensor.shape()[axis]);
  if (grown != entry.tensor.shape() || length < grown[axis]) {
    grown[axis] = length;
    refuse("the state's tensor '{}' is {}, and cannot grow to {}", program.inputs[pair.input].name,
           to_string(entry.tensor.shape()), to_string(grown));
  }

  if (entry.capacity == 0 || entry.capacity < length) {
    enlarge(index, capacity_for(length));
    input = entry.tensor;
  }
  frame.set_capacity(input_slot, entry.capacity);
}

void StateBinder::enlarge(size_t index, int64_t capacity) {
  const StatePair& pair = (*state_->pairs)[index];
  StateData::Entry& entry = state_->entries[index];
  const Tensor& tensor = entry.tensor;

  Shape shape = tensor.shape();
  shape[pair.growth->axis] = capacity;
  const Storage larger = state_->allocate(pair, byte_size(tensor.dtype(), shape).value());

  const GrowingRows rows(tensor, pair.growth->axis);
  const size_t old_row = entry.capacity > 0 ? entry.capacity * rows.entry_bytes : rows.used_bytes;
  const size_t new_row = capacity * rows.entry_bytes;

  // A copy in host memory is done at once, so it must not overtake an earlier run.
  resources_->stream().synchronize();
  for (size_t row = 0; row < rows.count && rows.used_bytes > 0; ++row) {
    resources_->copy(larger.slice(row * new_row, rows.used_bytes),
                     tensor.storage().slice(row * old_row, rows.used_bytes), rows.used_bytes);
  }
  resources_->stream().synchronize();

  entry.tensor = Tensor::create(tensor.dtype(), tensor.shape(), larger).value();
  entry.capacity = capacity;
}

void StateBinder::collect(Executor& executor) {
  const Program& program = *state_->program;
  const StatePairs& pairs = *state_->pairs;

  std::vector<Tensor> results;
  results.reserve(pairs.size());
  for (size_t index = 0; index < pairs.size(); ++index) {
    const Tensor result = std::get<Tensor>(executor.outputs().result(pairs[index].output));
    with_context(
        [&] { return fmt::format("the output '{}'", program.outputs[pairs[index].output].name); },
        [&] { check_input(program.inputs[pairs[index].input], result, program.config.device); });

    const Storage& home = pairs[index].growth ? state_->entries[index].tensor.storage()
                                              : spare_of(index, result.bytes());
    executor.outputs().copy(home, result);
    results.push_back(Tensor::create(result.dtype(), result.shape(), home).value());
  }

  for (const size_t index : started_) {
    check_unnamed_batch(index, results[index]);
  }
  results_ = std::move(results);
}

// A batch stays as it is. A length that starts at 0 does not, unless the feed is empty too.
void StateBinder::check_unnamed_batch(size_t index, const Tensor& result) const {
  const TensorInfo& input = state_->program->inputs[(*state_->pairs)[index].input];
  const std::optional<size_t> axis = unnamed_batch_axis(input);
  if (!axis) {
    return;
  }

  const bool has_stayed = result.shape()[*axis] == state_->entries[index].tensor.shape()[*axis];
  if (assumes_unnamed_batch_ ? !has_stayed : has_stayed && !has_empty_feed_) {
    refuse("the run has left the state's tensor '{}' as {}", input.name, to_string(result.shape()));
  }
}

bool StateBinder::could_assume_unnamed_batch() const {
  return !assumes_unnamed_batch_ && !has_empty_feed_ &&
         std::ranges::any_of(started_, [&](size_t index) {
           return unnamed_batch_axis(state_->program->inputs[(*state_->pairs)[index].input])
               .has_value();
         });
}

void StateBinder::commit() {
  for (size_t index = 0; index < results_.size(); ++index) {
    StateData::Entry& entry = state_->entries[index];
    if (!(*state_->pairs)[index].growth) {
      entry.spare = entry.tensor.storage();
    }
    entry.tensor = std::move(results_[index]);
  }
  results_.clear();
  started_.clear();
}

void StateBinder::roll_back(const Status& failure) {
  if (has_unchecked_runs_ || state_->has_lent_plugin_data) {
    state_->spoil(failure.message());
  }
  for (const size_t index : started_) {
    state_->entries[index] = {};
  }
  results_.clear();
  started_.clear();
}

std::string StateBinder::describe_empty_starts() const {
  for (const size_t index : started_) {
    const Tensor& tensor = state_->entries[index].tensor;
    if (tensor && tensor.size() == 0) {
      return fmt::format(
          ". The state's tensor '{}' started as {}, since the other inputs do not settle its "
          "sizes: if that is wrong, set it first",
          state_->program->inputs[(*state_->pairs)[index].input].name, to_string(tensor.shape()));
    }
  }
  return "";
}

}  // namespace mini_infer
