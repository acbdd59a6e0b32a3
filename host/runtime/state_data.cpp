#include "host/runtime/state_data.h"

#include <bit>

#include "host/core/text.h"
#include "host/runtime/input_binder.h"

namespace mini_infer {

// Each capacity costs a copy and a recording, so they double, and start well above one entry.
int64_t capacity_for(int64_t length) {
  constexpr uint64_t kLeastCapacity = 256;
  return static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(length, kLeastCapacity)));
}

GrowingRows::GrowingRows(const Tensor& tensor, int axis) {
  const Shape& shape = tensor.shape();
  for (int outer = 0; outer < axis; ++outer) {
    count *= shape[outer];
  }
  entry_bytes = byte_size(tensor.dtype(), Shape(shape.begin() + axis + 1, shape.end())).value();
  used_bytes = entry_bytes * shape[axis];
}

StateData::StateData(std::shared_ptr<const Program> its_program,
                     std::shared_ptr<const StatePairs> its_pairs)
    : program(std::move(its_program)), pairs(std::move(its_pairs)), entries(pairs->size()) {}

StateData::Claim StateData::claim() {
  if (is_claimed_.exchange(true)) {
    refuse(
        "the state is in use by another thread, or by a run that has not been waited for: give "
        "each stream a state of its own");
  }
  return {this, [](StateData* state) { state->is_claimed_ = false; }};
}

void StateData::require_usable() const {
  if (spoiled_by_) {
    refuse("the state is unusable until it is reset, since a run with it failed: {}", *spoiled_by_);
  }
}

void StateData::reset() {
  entries.assign(pairs->size(), {});
  plugin_data_.clear();
  spoiled_by_.reset();
}

Storage StateData::allocate(size_t bytes, bool on_device) const {
  MemoryBudget(program->config).require_room(bytes);
  return Storage::allocate(bytes, on_device ? program->backend : Allocator::host()).value();
}

Storage StateData::allocate(const StatePair& pair, size_t bytes) const {
  return allocate(bytes,
                  program->slots[program->output_slots[pair.output]].representation.on_device);
}

void StateData::copy_now(const Storage& destination, const Storage& source, size_t bytes) const {
  const auto as_tensor = [&](const Storage& storage) {
    return Tensor::create(DataType::kUInt8, {static_cast<int64_t>(bytes)}, storage).value();
  };
  program->backend->copy_tensor(as_tensor(destination), as_tensor(source)).check();
  program->backend->synchronize().check();
}

Storage StateData::duplicate(const Storage& storage) const {
  Storage copy = allocate(storage.bytes(), is_on_device(storage));
  copy_now(copy, storage, storage.bytes());
  return copy;
}

void StateData::copy_from(const StateData& other) {
  for (size_t index = 0; index < entries.size(); ++index) {
    if (const Tensor& tensor = other.entries[index].tensor) {
      entries[index] = {
          Tensor::create(tensor.dtype(), tensor.shape(), duplicate(tensor.storage())).value(),
          other.entries[index].capacity};
    }
  }
  for (const auto& [step, data] : other.plugin_data_) {
    plugin_data_[step] = duplicate(data);
  }
}

size_t StateData::place_of(std::string_view name) const {
  const auto input_of = [&](const StatePair& pair) { return program->inputs[pair.input].name; };
  const auto output_of = [&](const StatePair& pair) { return program->outputs[pair.output].name; };

  auto found = std::ranges::find(*pairs, name, input_of);
  if (found == pairs->end()) {
    found = std::ranges::find(*pairs, name, output_of);
  }
  if (found == pairs->end()) {
    refuse("the state has no tensor '{}' (it has {})", name,
           pairs->empty() ? "none" : join(*pairs, ", ", input_of));
  }
  return found - pairs->begin();
}

Tensor StateData::read(std::string_view name) const {
  const size_t index = place_of(name);
  const StatePair& pair = (*pairs)[index];
  const auto& [tensor, capacity, spare] = entries[index];

  if (!tensor) {
    Tensor zeros = Tensor::create(program->inputs[pair.input].dtype,
                                  first_shape(program->inputs[pair.input], {}))
                       .value();
    std::memset(zeros.data(), 0, zeros.bytes());
    return zeros;
  }

  Tensor copy = Tensor::create(tensor.dtype(), tensor.shape()).value();
  if (capacity == 0) {
    copy_now(copy.storage(), tensor.storage(), tensor.bytes());
    return copy;
  }

  const GrowingRows rows(tensor, pair.growth->axis);
  const size_t row_bytes = rows.entry_bytes * capacity;
  for (size_t row = 0; row < rows.count; ++row) {
    copy_now(copy.storage().slice(row * rows.used_bytes, rows.used_bytes),
             tensor.storage().slice(row * row_bytes, rows.used_bytes), rows.used_bytes);
  }
  return copy;
}

void StateData::write(std::string_view name, const Tensor& tensor) {
  const size_t index = place_of(name);
  const StatePair& pair = (*pairs)[index];
  check_input(program->inputs[pair.input], tensor, program->config.device);

  const Storage storage = allocate(pair, tensor.bytes());
  copy_now(storage, with_plain_bools(tensor).storage(), tensor.bytes());
  entries[index] = {Tensor::create(tensor.dtype(), tensor.shape(), storage).value()};
}

StateData::Entry& StateData::renew(std::string_view name, const Shape& shape) {
  const size_t index = place_of(name);
  const StatePair& pair = (*pairs)[index];
  const DataType dtype = program->inputs[pair.input].dtype;

  Shape room = shape;
  int64_t capacity = 0;
  if (pair.growth) {
    capacity = room[pair.growth->axis] = capacity_for(shape[pair.growth->axis] + 1);
  }
  const Storage storage = allocate(pair, byte_size(dtype, room).value());
  return entries[index] = {Tensor::create(dtype, shape, storage).value(), capacity};
}

void* StateData::plugin_data(const Step& step, size_t bytes, ContextResources& resources) {
  auto found = plugin_data_.find(&step);
  if (found == plugin_data_.end()) {
    // Inputs that give one name two sizes run in another plan, whose steps would not find this
    // data.
    if (std::ranges::none_of(program->steps, [&](const Step& own) { return &own == &step; })) {
      refuse("{}: it keeps data in the state, so sizes of one name must be equal",
             step.description);
    }
    found = plugin_data_.emplace(&step, allocate(bytes, step.plugin->on_device())).first;
    resources.fill_with_zeros(found->second);
  } else if (found->second.bytes() != bytes) {
    refuse("{}: the state holds {} bytes of its data, but these shapes need {}. Use a new state",
           step.description, found->second.bytes(), bytes);
  }

  has_lent_plugin_data = true;
  return found->second.data();
}

Shape first_shape(const TensorInfo& input, const NamedSizes& settled) {
  if (!input.has_rank) {
    refuse("the model gives the state's tensor '{}' no shape, so set it before the first run",
           input.name);
  }

  Shape shape;
  for (const Extent& extent : input.shape) {
    if (const auto* size = std::get_if<int64_t>(&extent)) {
      shape.push_back(*size);
    } else {
      const auto found = settled.find(std::get<std::string>(extent));
      shape.push_back(found != settled.end() ? found->second : 0);
    }
  }
  return shape;
}

}  // namespace mini_infer
