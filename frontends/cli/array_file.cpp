#include "frontends/cli/array_file.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "frontends/cli/tensors.h"
#include "frontends/importers/draft_file.h"
#include "host/core/elements.h"
#include "host/core/error.h"

namespace mini_infer::cli {
namespace {

// A scalar counts as one row.
Tensor as_rows(const Tensor& tensor) {
  return tensor.shape().empty() ? Tensor::create(tensor.dtype(), {1}, tensor.storage()).value()
                                : tensor;
}

// NaN, or else what is least like an answer: -1, an unsigned type's largest number, or false.
Tensor no_answer(DataType dtype, const Shape& shape) {
  Tensor tensor = Tensor::create(dtype, shape).value();
  sdk::AllTypes::visit(dtype, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    if constexpr (std::is_integral_v<T>) {
      std::ranges::fill(tensor.elements<T>(), static_cast<T>(std::is_same_v<T, bool> ? 0 : -1));
    } else {
      std::ranges::fill(tensor.elements<T>(), static_cast<T>(NAN));
    }
  });
  return tensor;
}

}  // namespace

ArrayFile::ArrayFile(std::string path, bool lists_images, OutputGuard& guard)
    : path_(std::move(path)), list_path_(path_ + ".images.jsonl"), lists_images_(lists_images) {
  guard.claim(path_);

  std::error_code may_be_too_long;
  if (lists_images || std::filesystem::exists(list_path_, may_be_too_long)) {
    guard.claim(list_path_);
  }
}

void ArrayFile::add(const RunResult& result, const std::string& output) {
  std::vector<Piece> pieces;
  const auto found = std::ranges::find(result.outputs, output, &OutputResult::name);
  if (found != result.outputs.end()) {
    const Tensor tensor = widened(found->tensor);
    require_joinable(tensor, result.images);

    const Tensor rows = as_rows(tensor);
    if (result.images.size() > 1 && rows.shape().front() == std::ssize(result.images)) {
      for (size_t row = 0; row < result.images.size(); ++row) {
        pieces.push_back({{result.images[row]}, copy_row(rows, row)});
      }
    } else {
      pieces.push_back({result.images, rows});
    }
  }

  const size_t results = pieces.size();
  for (auto image = result.skipped.rbegin(); image != result.skipped.rend(); ++image) {
    const auto position = static_cast<ptrdiff_t>(std::min(image->position, results));
    pieces.insert(pieces.begin() + position, {{image->path}, {}, image->problem});
  }
  pieces_.insert(pieces_.end(), pieces.begin(), pieces.end());
}

void ArrayFile::require_joinable(const Tensor& tensor, const std::vector<std::string>& images) {
  if (!first_) {
    first_ = tensor;
  }

  if (!can_concatenate(as_rows(first_), as_rows(tensor))) {
    refuse("{}: {} and {}{} cannot be joined along their first axis. A .jsonl file can hold both",
           path_, describe(first_), describe(tensor),
           images.empty() ? "" : ", the result for " + images.front() + ",");
  }
}

// As many rows as every other image has. Where they differ, only the list can tell the images
// apart.
Tensor ArrayFile::placeholder() const {
  Shape shape = as_rows(first_).shape();
  std::optional<int64_t> rows;
  for (const Piece& piece : pieces_) {
    if (piece.rows) {
      const int64_t own = piece.images.size() == 1 ? piece.rows.shape().front() : 0;
      rows = rows.value_or(own) == own ? own : 0;
    }
  }

  shape.front() = rows.value_or(0);
  return no_answer(first_.dtype(), shape);
}

void ArrayFile::finish() const {
  std::error_code may_be_absent;
  if (!lists_images_ && pieces_.size() == 1) {
    write_npy(path_, first_).check();
    std::filesystem::remove(list_path_, may_be_absent);
    return;
  }

  const Tensor missing = placeholder();
  std::vector<Tensor> parts;
  std::string list;
  int64_t first_row = 0;
  for (const Piece& piece : pieces_) {
    const int64_t rows = parts.emplace_back(piece.rows ? piece.rows : missing).shape().front();
    for (const std::string& image : piece.images) {
      list += fmt::format("{}\"row\":{},\"rows\":{}{}}}\n", json_line_start(image), first_row, rows,
                          piece.rows ? "" : R"(,"error":)" + json_string(piece.problem));
    }
    first_row += rows;
  }

  // An earlier array's list must not stay beside this one.
  write_npy(path_, concatenate(parts)).check();
  if (lists_images_) {
    write_file(list_path_, {list});
  } else {
    std::filesystem::remove(list_path_, may_be_absent);
  }
}

}  // namespace mini_infer::cli
