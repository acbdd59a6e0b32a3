#include "mini_infer/runtime/state.h"

#include "host/runtime/state_data.h"

namespace mini_infer {

Status State::reset() {
  return capture([&] { data_->claim()->reset(); });
}

Result<State> State::copy() const {
  return capture([&] {
    const StateData::Claim claim = data_->claim();
    data_->require_usable();

    auto copy = std::make_shared<StateData>(data_->program, data_->pairs);
    copy->copy_from(*data_);
    return State(std::move(copy));
  });
}

std::vector<std::string> State::names() const {
  std::vector<std::string> names;
  names.reserve(data_->pairs->size());
  for (const StatePair& pair : *data_->pairs) {
    names.push_back(data_->program->inputs[pair.input].name);
  }
  return names;
}

bool State::takes_output(std::string_view name) const {
  const auto found = data_->program->output_places.find(name);
  return found != data_->program->output_places.end() &&
         std::ranges::count(*data_->pairs, found->second, &StatePair::output) > 0;
}

Result<Tensor> State::get(std::string_view name) const {
  return capture([&] {
    const StateData::Claim claim = data_->claim();
    data_->require_usable();
    return data_->read(name);
  });
}

Status State::set(std::string_view name, const Tensor& tensor) {
  return capture([&] {
    const StateData::Claim claim = data_->claim();
    data_->require_usable();
    data_->write(name, tensor);
  });
}

}  // namespace mini_infer
