#include "frontends/session/joiner.h"

#include <cstring>

#include "frontends/config/scores.h"
#include "host/core/error.h"

namespace mini_infer {
namespace {

bool is_open(const Extent& extent) {
  return std::holds_alternative<std::string>(extent);
}

size_t bytes_of_a_row(const Tensor& tensor) {
  return tensor.bytes() / tensor.shape().front();
}

// Each row is copied from its start, which cuts or pads it along the second axis.
void copy_rows(const Tensor& source, int64_t from, const Tensor& target, int64_t to, int64_t rows) {
  const size_t source_bytes = bytes_of_a_row(source);
  const size_t target_bytes = bytes_of_a_row(target);
  const size_t common = std::min(source_bytes, target_bytes);

  for (int64_t row = 0; row < rows; ++row) {
    auto* start = static_cast<std::byte*>(target.data()) + (to + row) * target_bytes;
    std::copy_n(static_cast<const std::byte*>(source.data()) + (from + row) * source_bytes, common,
                start);
    std::fill(start + common, start + target_bytes, std::byte{0});
  }
}

// Where a mask hides all that a position may look at, attention looks at everything, padding too.
bool starts_unmasked(const Tensor& mask) {
  for (int64_t row = 0; row < mask.shape()[0]; ++row) {
    if (row_of(mask, row * mask.shape()[1], 1).front() != 1) {
      return false;
    }
  }
  return true;
}

struct RunSize {
  explicit RunSize(std::span<const BatchPart* const> parts) {
    for (const BatchPart* part : parts) {
      rows += part->rows;
      length = std::max(length, part->length);
    }
  }

  int64_t rows = 0;
  int64_t length = 0;
};

bool is_close(const Tensor& first, const Tensor& second, double tolerance) {
  if (first.shape() != second.shape() || first.dtype() != second.dtype()) {
    return false;
  }
  if (first.size() == 0 || std::memcmp(first.data(), second.data(), first.bytes()) == 0) {
    return true;
  }

  const std::vector<double> a = row_of(first, 0, first.size());
  const std::vector<double> b = row_of(second, 0, second.size());
  double error = 0;
  double norm = 0;
  for (size_t index = 0; index < a.size(); ++index) {
    if (a[index] != b[index] && !(std::isnan(a[index]) && std::isnan(b[index]))) {
      error += (a[index] - b[index]) * (a[index] - b[index]);
    }
    norm += std::isfinite(a[index]) ? a[index] * a[index] : 0;
  }
  return sdk::is_float(first.dtype()) && error <= tolerance * tolerance * norm;
}

}  // namespace

Joiner::Joiner(const InferencePlan& plan, const std::string& mask) : outputs_(plan.outputs()) {
  for (const TensorInfo& input : plan.inputs()) {
    if (input.default_value) {
      continue;
    }
    if (input.name == mask && input.shape.size() == 2 && is_open(input.shape[1])) {
      mask_ = inputs_.size();
    }
    inputs_.push_back(input);
  }
}

bool Joiner::has_length(const TensorInfo& tensor) const {
  return mask_ && tensor.shape.size() > 1 && tensor.shape[1] == inputs_[*mask_].shape[1];
}

std::string Joiner::obstacle_in(const TensorInfo& tensor) const {
  if (tensor.kind != ValueKind::kTensor || !sdk::AllTypes::contains(tensor.dtype)) {
    return fmt::format("'{}' is no tensor of plain numbers", tensor.name);
  }
  if (tensor.shape.empty() || !is_open(tensor.shape.front())) {
    return fmt::format("'{}' has no first axis of open size", tensor.name);
  }

  const auto others = std::span(tensor.shape).subspan(has_length(tensor) ? 2 : 1);
  if (mask_ && std::ranges::any_of(others, is_open)) {
    return fmt::format("'{}' has an open size other than the mask's", tensor.name);
  }
  return "";
}

// The planner names such a size by its formula.
bool Joiner::follows_from_input_sizes(const Extent& extent) const {
  const auto is_in_formula = [&](const Extent& size) {
    const auto* name = std::get_if<std::string>(&size);
    return name != nullptr && !name->empty() &&
           std::get<std::string>(extent).find(*name) != std::string::npos;
  };
  return !is_open(extent) || std::ranges::any_of(inputs_, [&](const TensorInfo& input) {
    return std::any_of(input.shape.begin() + 1, input.shape.end(), is_in_formula);
  });
}

std::string Joiner::obstacle() const {
  if (inputs_.empty()) {
    return "the model needs no input";
  }
  for (const auto* tensors : {&inputs_, &outputs_}) {
    for (const TensorInfo& tensor : *tensors) {
      if (std::string found = obstacle_in(tensor); !found.empty()) {
        return found;
      }
    }
  }

  for (const TensorInfo& output : outputs_) {
    if (!std::all_of(output.shape.begin() + 1, output.shape.end(),
                     [&](const Extent& extent) { return follows_from_input_sizes(extent); })) {
      return fmt::format("the size of a row of '{}' may depend on the other rows", output.name);
    }
  }
  return "";
}

std::optional<BatchPart> Joiner::part_of(const NamedInputs& inputs) const {
  if (inputs.size() != inputs_.size() || inputs.empty()) {
    return std::nullopt;
  }

  BatchPart part;
  for (const TensorInfo& wanted : inputs_) {
    const auto given = std::ranges::find(inputs, wanted.name, &NamedInputs::value_type::first);
    const Tensor* tensor = given != inputs.end() ? std::get_if<Tensor>(&given->second) : nullptr;
    if (tensor == nullptr || !tensor->device().is_cpu() || tensor->dtype() != wanted.dtype ||
        tensor->shape().size() != wanted.shape.size() || tensor->size() == 0) {
      return std::nullopt;
    }
    part.tensors.push_back(*tensor);
  }

  part.rows = part.tensors.front().shape().front();
  if (mask_ && starts_unmasked(part.tensors[*mask_])) {
    part.length = part.tensors[*mask_].shape()[1];
  }

  for (size_t index = 0; index < inputs_.size(); ++index) {
    const Shape& shape = part.tensors[index].shape();
    const bool is_padded = part.length > 0 && has_length(inputs_[index]);
    if (shape[0] != part.rows || (is_padded && shape[1] != part.length)) {
      return std::nullopt;
    }
    part.other_sizes.insert(part.other_sizes.end(), shape.begin() + (is_padded ? 2 : 1),
                            shape.end());
  }
  return part;
}

NamedInputs Joiner::join(std::span<const BatchPart* const> parts) const {
  const RunSize size(parts);

  NamedInputs joined;
  for (size_t index = 0; index < inputs_.size(); ++index) {
    Shape shape = parts.front()->tensors[index].shape();
    shape[0] = size.rows;
    if (size.length > 0 && has_length(inputs_[index])) {
      shape[1] = size.length;
    }

    const Tensor whole = Tensor::create(inputs_[index].dtype, shape).value();
    int64_t row = 0;
    for (const BatchPart* part : parts) {
      copy_rows(part->tensors[index], 0, whole, row, part->rows);
      row += part->rows;
    }
    joined.emplace_back(inputs_[index].name, whole);
  }
  return joined;
}

std::vector<std::vector<Datum>> Joiner::split(const std::vector<Datum>& outputs,
                                              const std::vector<std::string>& names,
                                              std::span<const BatchPart* const> parts) const {
  const RunSize size(parts);

  std::vector<std::vector<Datum>> shares(parts.size());
  for (size_t index = 0; index < outputs.size(); ++index) {
    const TensorInfo& info = names.empty()
                                 ? outputs_[index]
                                 : *std::ranges::find(outputs_, names[index], &TensorInfo::name);
    const auto& whole = std::get<Tensor>(outputs[index]);
    const bool is_padded = size.length > 0 && has_length(info);

    Shape shape = whole.shape();
    if (shape.size() != info.shape.size() || shape[0] != size.rows ||
        (is_padded && shape[1] != size.length)) {
      refuse("'{}' does not have a row for each row of the inputs", info.name);
    }

    int64_t row = 0;
    for (size_t part = 0; part < parts.size(); ++part) {
      shape[0] = parts[part]->rows;
      if (is_padded) {
        shape[1] = parts[part]->length;
      }
      const Tensor share = Tensor::create(whole.dtype(), shape).value();
      copy_rows(whole, row, share, 0, shape[0]);
      shares[part].emplace_back(share);
      row += shape[0];
    }
  }
  return shares;
}

bool are_close(const std::vector<Datum>& first, const std::vector<Datum>& second,
               double tolerance) {
  return std::ranges::equal(first, second, [&](const Datum& a, const Datum& b) {
    return is_close(std::get<Tensor>(a), std::get<Tensor>(b), tolerance);
  });
}

}  // namespace mini_infer
