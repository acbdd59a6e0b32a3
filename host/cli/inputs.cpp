#include "host/cli/inputs.h"

#include <glob.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "host/cli/session.h"
#include "host/core/error.h"
#include "host/importers/files.h"

namespace mini_infer::cli {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> entries_of(const std::string& folder) {
  std::error_code error;
  std::vector<std::string> paths;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (!entry.path().filename().string().starts_with('.')) {
      paths.push_back(entry.path());
    }
  }
  if (error) {
    refuse("{}: cannot be read as a folder: {}", folder, error.message());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

std::vector<std::string> images_in(const std::string& folder) {
  std::vector<std::string> images;
  std::vector<std::string> others;
  for (const std::string& path : entries_of(folder)) {
    const std::string extension = extension_of(path);
    const bool is_image = extension == ".png" || extension == ".jpg" || extension == ".jpeg";
    (is_image ? images : others).push_back(path);
  }

  if (images.empty()) {
    refuse("{}: holds no .png, .jpg or .jpeg file", folder);
  }
  if (!others.empty()) {
    log(LogLevel::kWarning, fmt::format("left out what is no PNG or JPEG file: {} ({} in all)",
                                        others.front(), others.size()));
  }
  return images;
}

// Folders that exist are meant as they are written, whatever characters their names hold.
std::string escape_existing_folders(const std::string& pattern) {
  size_t end = pattern.rfind('/');
  while (end != std::string::npos && end > 0 && !fs::exists(pattern.substr(0, end))) {
    end = pattern.rfind('/', end - 1);
  }
  end = end == std::string::npos ? 0 : end;

  std::string escaped;
  for (const char letter : pattern.substr(0, end)) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) {
      escaped += '\\';
    }
    escaped += letter;
  }
  return escaped + pattern.substr(end);
}

std::vector<std::string> image_files(const std::string& path) {
  if (fs::is_directory(path)) {
    return images_in(path);
  }
  if (fs::exists(path)) {
    return {path};
  }

  glob_t matches{};
  glob(escape_existing_folders(path).c_str(), 0, nullptr, &matches);
  std::vector<std::string> files(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  globfree(&matches);

  if (files.empty()) {
    refuse("{}: no such file or folder, and no file matches it as a pattern", path);
  }
  return files;
}

}  // namespace

void set_inputs(ExecutionContext& context, const TensorMap& inputs) {
  context.reset_inputs();
  for (const auto& [name, tensor] : inputs) {
    context.set_input(name, tensor).check();
  }
}

std::map<size_t, std::string> numbered_entries(const std::string& folder, std::string_view prefix) {
  const std::string start = fmt::format("{}_", prefix);

  std::map<size_t, std::string> entries;
  for (const std::string& path : entries_of(folder)) {
    const std::string stem = fs::path(path).stem();
    if (!stem.starts_with(start)) {
      continue;
    }

    size_t number = 0;
    const char* end = stem.data() + stem.size();
    const auto parsed = std::from_chars(stem.data() + start.size(), end, number);
    if (parsed.ec != std::errc() || parsed.ptr != end || !entries.emplace(number, path).second) {
      refuse("{}: should be named {}N, with a number of its own", path, start);
    }
  }
  return entries;
}

TensorMap read_numbered_tensors(const std::string& folder, std::string_view prefix,
                                const std::vector<std::string>& names) {
  TensorMap tensors;
  for (const auto& [number, path] : numbered_entries(folder, prefix)) {
    const NamedTensor read = read_tensor(path).value();
    if (read.name.empty() && number >= names.size()) {
      refuse("{}: the model has only {} {}(s)", path, names.size(), prefix);
    }
    tensors[read.name.empty() ? names[number] : read.name] = read.tensor;
  }
  return tensors;
}

TensorMap read_input_set(const std::string& folder, const Graph& graph) {
  std::vector<std::string> names;
  for (const TensorInfo& input : required_inputs(graph)) {
    names.push_back(input.name);
  }
  return read_numbered_tensors(folder, "input", names);
}

BatchReader::BatchReader(const RunConfig& config, const Graph& graph)
    : on_error_(config.on_error), batch_size_(std::max(config.batch, 1)) {
  for (const auto& [name, source] : config.inputs) {
    if (source.path.empty()) {
      refuse("input '{}' names no file: set its `image`, or pass --input {}=FILE", name, name);
    }

    if (is_tensor_file(source.path)) {
      tensors_[name] = read_tensor(source.path).value().tensor;
    } else {
      add_images(find_tensor(graph.inputs, name, "input"), source, config.batch);
    }
  }
}

void BatchReader::add_images(const TensorInfo& input, const InputConfig& source, int batch) {
  std::vector<std::string> files = image_files(source.path);
  if (!images_.empty() && files.size() != images_.front().files.size()) {
    refuse("input '{}' has {} images, but input '{}' has {}", input.name, files.size(),
           images_.front().name, images_.front().files.size());
  }
  images_.push_back(
      {input.name, ImageReader::create(input, source.image).value(), std::move(files)});

  if (const auto* size = std::get_if<int64_t>(&input.shape.front())) {
    if (*size == 0 || (batch > 0 && batch != *size)) {
      refuse("`batch` is {}, but the model fixes input '{}' at {}", batch_size_, input.name,
             to_string(input));
    }
    batch_size_ = *size;
    fixed_batch_ = true;
  }
}

std::optional<Batch> BatchReader::next() {
  if (!images_.empty()) {
    return next_images();
  }
  return position_++ == 0 ? std::optional(Batch{tensors_}) : std::nullopt;
}

// One image for each input, or nothing if the row is skipped.
std::optional<std::vector<Tensor>> BatchReader::read_row() {
  std::vector<Tensor> row;
  for (const ImageInput& input : images_) {
    const Result<Tensor> image = input.reader.read(input.files[position_]);
    if (!image.ok() && on_error_ == OnError::kSkip) {
      log(LogLevel::kWarning, "skipped " + image.status().message());
      skipped_.push_back(input.files[position_]);
      return std::nullopt;
    }
    if (!image.ok() && input.files.size() > 1) {
      refuse("{}. Set `on_error: skip` to go on without it", image.status().message());
    }
    row.push_back(image.value());
  }
  return row;
}

std::optional<Batch> BatchReader::next_images() {
  const auto same_shape = [](const Tensor& a, const Tensor& b) { return a.shape() == b.shape(); };
  const std::vector<std::string>& files = images_.front().files;

  Batch batch{tensors_};
  std::vector<std::vector<Tensor>> rows;
  for (; position_ < files.size() && rows.size() < batch_size_; ++position_) {
    const auto row = read_row();
    if (!row) {
      continue;
    }

    // Where the model leaves the size open, an image of another size starts the next batch.
    if (!rows.empty() && !std::equal(row->begin(), row->end(), rows[0].begin(), same_shape)) {
      break;
    }
    rows.push_back(*row);
    batch.images.push_back(files[position_]);
  }

  if (skipped_.size() == files.size()) {
    refuse("no image could be read");
  }
  if (rows.empty()) {
    return std::nullopt;
  }

  if (fixed_batch_) {
    batch.padding = static_cast<int64_t>(batch_size_ - rows.size());
    rows.resize(batch_size_, rows.back());
  }
  for (size_t input = 0; input < images_.size(); ++input) {
    std::vector<Tensor> parts;
    parts.reserve(rows.size());
    for (const auto& row : rows) {
      parts.push_back(row[input]);
    }
    batch.inputs[images_[input].name] = concatenate(parts);
  }
  return batch;
}

}  // namespace mini_infer::cli
