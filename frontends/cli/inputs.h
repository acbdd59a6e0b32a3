// Tensors that come several at a time: in a .npz file, or in a folder in ONNX's test layout.
#pragma once

#include "frontends/cli/tensors.h"
#include "mini_infer/mini_infer.h"

namespace mini_infer::cli {

using MapInputs = std::map<std::string, Container>;

// Those that the config gives. Each is a .npz file with the arrays `keys` and `values`.
MapInputs read_maps(const RunConfig& config, const std::vector<TensorInfo>& inputs);

// Forgets the context's earlier inputs.
void set_inputs(ExecutionContext& context, const TensorMap& inputs, const MapInputs& maps = {});

// The --input flags, with NAME=FILE for each array of a .npz file that was given without a name.
std::vector<std::string> name_archived_inputs(const std::vector<std::string>& flags);

// The entries named PREFIX_N, with or without an extension, in the order of N.
std::map<size_t, std::string> numbered_entries(const std::string& folder, std::string_view prefix);

// Reads PREFIX_N.pb. A tensor that carries no name takes the Nth of the names.
TensorMap read_numbered_tensors(const std::string& folder, std::string_view prefix,
                                const std::vector<std::string>& names);

// A folder's input_N.pb files.
TensorMap read_input_set(const std::string& folder, const std::vector<TensorInfo>& inputs);

}  // namespace mini_infer::cli
