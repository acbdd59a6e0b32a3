// Input files, as the tensors of one run after another.
#pragma once

#include <optional>

#include "host/cli/tensors.h"
#include "mini_infer/mini_infer.h"

namespace mini_infer::cli {

struct Batch {
  TensorMap inputs;
  std::vector<std::string> images;  // One for each row, if an input is made of images.
  int64_t padding = 0;              // Rows added to fill a batch of fixed size.
};

// Forgets the context's earlier inputs.
void set_inputs(ExecutionContext& context, const TensorMap& inputs);

// The entries named PREFIX_N, with or without an extension, in the order of N.
std::map<size_t, std::string> numbered_entries(const std::string& folder, std::string_view prefix);

// Reads PREFIX_N.pb. A tensor that carries no name takes the Nth of the names.
TensorMap read_numbered_tensors(const std::string& folder, std::string_view prefix,
                                const std::vector<std::string>& names);

// A folder's input_N.pb files.
TensorMap read_input_set(const std::string& folder, const Graph& graph);

// The config's inputs: one batch if all are tensors, or else as many as the images fill.
class BatchReader {
 public:
  BatchReader(const RunConfig& config, const Graph& graph);

  std::optional<Batch> next();

  // The images that were passed over under `on_error: skip`.
  const std::vector<std::string>& skipped() const { return skipped_; }

 private:
  struct ImageInput {
    std::string name;
    ImageReader reader;
    std::vector<std::string> files;
  };

  void add_images(const TensorInfo& input, const InputConfig& source, int batch);
  std::optional<std::vector<Tensor>> read_row();
  std::optional<Batch> next_images();

  TensorMap tensors_;
  std::vector<ImageInput> images_;
  OnError on_error_;
  size_t batch_size_;
  bool fixed_batch_ = false;
  size_t position_ = 0;
  std::vector<std::string> skipped_;
};

}  // namespace mini_infer::cli
