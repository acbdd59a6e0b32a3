// The config's inputs, as the tensors of one run after another.
#pragma once

#include <optional>

#include "frontends/cli/ordered_work.h"
#include "frontends/cli/reports.h"
#include "frontends/cli/tensors.h"

namespace mini_infer::cli {

struct Batch {
  TensorMap inputs;
  std::vector<std::string> images;  // One for each row, if an input is made of images.
  std::vector<SkippedImage> skipped;
  int64_t padding = 0;                // Rows added to fill a batch of fixed size.
  std::vector<Placement> placements;  // One for each of the images.

  bool has_nothing_to_run() const { return images.empty() && !skipped.empty(); }
};

// One batch if all inputs are tensors, or else as many as the images fill.
class BatchReader {
 public:
  BatchReader(const RunConfig& config, const std::vector<TensorInfo>& inputs);

  // Those of the first input that is made of images.
  const std::vector<std::string>& images() const { return images_; }

  // One for each input that is made of images.
  std::vector<std::string> files_of_row(size_t index) const;

  // Whether they come from a folder or a pattern, and not from one file that was named.
  bool has_searched_for_images() const { return has_searched_; }

  bool skips_bad_images() const { return on_error_ == OnError::kSkip && images_.size() > 1; }

  // Leaves out the first images. Call it before next().
  void start_at(size_t image) { submitted_ = image; }

  // Later images are decoded meanwhile, on other threads.
  std::optional<Batch> next();

  // A batch for each image, also for a skipped one. Any thread may call it.
  std::vector<Batch> split(const Batch& batch) const;

 private:
  struct ImageInput {
    std::string name;
    ImageReader reader;
    std::vector<std::string> files;
  };

  struct Row {
    std::string path;
    Result<std::vector<PlacedImage>> images;  // One for each input.
  };

  void add_images(const TensorInfo& input, const std::string& path, const RunConfig& config);
  Row decode(size_t index) const;
  std::optional<Row> take_row();
  std::optional<Batch> next_images();
  void fill(Batch& batch, std::vector<std::vector<PlacedImage>> rows) const;

  TensorMap tensors_;
  std::vector<ImageInput> inputs_;
  std::vector<std::string> images_;
  OnError on_error_;
  size_t batch_size_;
  bool fixed_batch_ = false;
  bool has_searched_ = false;
  size_t submitted_ = 0;
  std::optional<Row> held_back_;
  std::optional<OrderedWork<Row>> decoders_;
};

}  // namespace mini_infer::cli
