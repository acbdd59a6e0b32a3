// The little arithmetic on host tensors that the commands do themselves.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "mini_infer/core/container.h"

namespace mini_infer::cli {

using TensorMap = std::map<std::string, Tensor>;

// "float32[1, 10]"
std::string describe(const Tensor& tensor);

std::vector<double> to_doubles(const Tensor& stored, size_t most = SIZE_MAX);

bool can_concatenate(const Tensor& first, const Tensor& second);

// A copy, joined along the first axis. A single part may also be a scalar.
Tensor concatenate(const std::vector<Tensor>& parts);

// That position of the first axis, which stays, with a size of 1.
Tensor copy_row(const Tensor& tensor, size_t row);

// A view of the start of the first axis.
Tensor first_rows(const Tensor& tensor, int64_t rows);

// A tensor itself, or a map's values.
Tensor elements_of(const Datum& value);

}  // namespace mini_infer::cli
