// Protobuf would copy every weight while it parses. This walks the wire format first, and leaves
// the weights where they are.
#pragma once

#include <string>

#include "host/core/input_file.h"

namespace mini_infer {

enum class OnnxMessage { kModel, kFunction, kGraph, kNode, kAttribute, kSparseTensor, kTensor };

// The message again, with each large raw_data replaced by a `segment` that gives its byte offsets
// in the file. Refuses a file that is truncated or damaged, or has segments of its own.
std::string without_raw_data(const InputFile& file, OnnxMessage root);

}  // namespace mini_infer
