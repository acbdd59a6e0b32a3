#include "frontends/cli/batches.h"

#include <algorithm>
#include <utility>

#include "frontends/cli/image_files.h"
#include "frontends/cli/target.h"
#include "frontends/importers/files.h"
#include "host/core/error.h"

namespace mini_infer::cli {
namespace {

size_t decoder_count() {
  constexpr size_t kMost = 16;
  return std::clamp<size_t>(std::thread::hardware_concurrency(), 1, kMost);
}

bool have_the_same_shapes(const std::vector<PlacedImage>& a, const std::vector<PlacedImage>& b) {
  const auto shape_of = [](const PlacedImage& image) { return image.tensor.shape(); };
  return std::ranges::equal(a, b, {}, shape_of, shape_of);
}

}  // namespace

BatchReader::BatchReader(const RunConfig& config, const std::vector<TensorInfo>& inputs)
    : on_error_(config.on_error), batch_size_(std::max(config.batch, 1)) {
  for (const auto& [name, source] : config.inputs) {
    if (source.path.empty()) {
      refuse("input '{}' names no file: set its `image`, or pass --input {}=FILE", name, name);
    }

    if (is_map(find_tensor(inputs, name, "input").kind)) {
      continue;
    }
    if (is_tensor_file(source.path)) {
      tensors_[name] = read_tensor(source.path, name).value().tensor;
    } else {
      add_images(find_tensor(inputs, name, "input"), source.path, config);
    }
  }
}

void BatchReader::add_images(const TensorInfo& input, const std::string& path,
                             const RunConfig& config) {
  std::vector<std::string> files = image_files(path);
  if (!inputs_.empty() && files.size() != images_.size()) {
    refuse("input '{}' has {} images, but input '{}' has {}", input.name, files.size(),
           inputs_.front().name, images_.size());
  }
  if (inputs_.empty()) {
    images_ = files;
    has_searched_ = files.front() != path;
  }
  inputs_.push_back({input.name,
                     ImageReader::create(input, config.image_options(input.name)).value(),
                     std::move(files)});

  if (const auto* size = std::get_if<int64_t>(&input.shape.front())) {
    if (*size == 0 || (config.batch > 0 && config.batch != *size)) {
      refuse("`batch` is {}, but the model fixes input '{}' at {}", batch_size_, input.name,
             to_string(input));
    }
    batch_size_ = *size;
    fixed_batch_ = true;
  }
}

std::vector<std::string> BatchReader::files_of_row(size_t index) const {
  std::vector<std::string> files;
  files.reserve(inputs_.size());
  for (const ImageInput& input : inputs_) {
    files.push_back(input.files[index]);
  }
  return files;
}

std::optional<Batch> BatchReader::next() {
  if (!inputs_.empty()) {
    return next_images();
  }
  return submitted_++ == 0 ? std::optional(Batch{tensors_}) : std::nullopt;
}

BatchReader::Row BatchReader::decode(size_t index) const {
  const auto read_all = [&] {
    std::vector<PlacedImage> images;
    images.reserve(inputs_.size());
    for (const ImageInput& input : inputs_) {
      const std::string& path = input.files[index];
      images.push_back(with_context([&] { return path; },
                                    [&] { return input.reader.place(read_file(path)).value(); }));
    }
    return images;
  };
  return {images_[index], capture(read_all)};
}

std::optional<BatchReader::Row> BatchReader::take_row() {
  if (held_back_) {
    return std::exchange(held_back_, std::nullopt);
  }
  if (!decoders_) {
    decoders_.emplace(std::min(decoder_count(), images_.size()));
  }

  const size_t ahead = batch_size_ + decoder_count();
  while (submitted_ < images_.size() && decoders_->pending() < ahead) {
    decoders_->submit([this, index = submitted_++] { return decode(index); });
  }
  return decoders_->pending() > 0 ? std::optional(decoders_->take()) : std::nullopt;
}

std::optional<Batch> BatchReader::next_images() {
  Batch batch{tensors_};
  std::vector<std::vector<PlacedImage>> rows;
  while (rows.size() < batch_size_) {
    std::optional<Row> row = take_row();
    if (!row) {
      break;
    }

    if (const Status& status = row->images.status(); !status.ok()) {
      if (!skips_bad_images()) {
        status.check();
      }
      batch.skipped.push_back({row->path, status.message(), rows.size()});
    } else if (rows.empty() || have_the_same_shapes(row->images.value(), rows.front())) {
      rows.push_back(row->images.value());
      batch.images.push_back(row->path);
    } else {
      // Where the model leaves the size open, an image of another size starts the next batch.
      held_back_ = std::move(row);
      break;
    }
  }
  if (rows.empty()) {
    return batch.skipped.empty() ? std::nullopt : std::optional(batch);
  }
  fill(batch, std::move(rows));
  return batch;
}

void BatchReader::fill(Batch& batch, std::vector<std::vector<PlacedImage>> rows) const {
  for (const auto& row : rows) {
    batch.placements.push_back(row.front().placement);
  }
  if (fixed_batch_) {
    batch.padding = static_cast<int64_t>(batch_size_ - rows.size());
    rows.resize(batch_size_, rows.back());
  }
  for (size_t input = 0; input < inputs_.size(); ++input) {
    std::vector<Tensor> parts;
    parts.reserve(rows.size());
    for (const auto& row : rows) {
      parts.push_back(row[input].tensor);
    }
    batch.inputs[inputs_[input].name] = concatenate(parts);
  }
}

std::vector<Batch> BatchReader::split(const Batch& batch) const {
  std::vector<Batch> singles;
  for (size_t row = 0; row < batch.images.size(); ++row) {
    std::vector<PlacedImage> images;
    images.reserve(inputs_.size());
    for (const ImageInput& input : inputs_) {
      images.push_back({copy_row(batch.inputs.at(input.name), row), batch.placements[row]});
    }
    fill(singles.emplace_back(Batch{tensors_, {batch.images[row]}}), {images});
  }

  for (auto image = batch.skipped.rbegin(); image != batch.skipped.rend(); ++image) {
    singles.insert(singles.begin() + static_cast<ptrdiff_t>(image->position),
                   Batch{.skipped = {{image->path, image->problem}}});
  }
  return singles;
}

}  // namespace mini_infer::cli
