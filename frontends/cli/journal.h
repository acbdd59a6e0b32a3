// A .jsonl file on its way. Lines gather in a draft beside it, which outlives an interruption.
//
// Each image's line has a stamp, in a second file. A later run keeps the line only if it would give
// it the same stamp.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "frontends/importers/draft_file.h"

namespace mini_infer::cli {

struct StampedImage {
  std::string path;
  size_t stamp = 0;  // Changes with any file that the image's result comes from.
};

class Journal {
 public:
  // Only a run with the same hash of its settings finds the draft again.
  Journal(const std::string& path, size_t settings);

  // For each of the first images whose line still holds: whether that is a result, not an error.
  std::vector<bool> valid_lines(std::span<const StampedImage> images) const;

  void keep_first(size_t lines);
  void append(const std::string& lines, std::span<const StampedImage> images);

  // The draft becomes the file.
  void finish();

 private:
  DraftFile lines_;
  DraftFile stamps_;
};

}  // namespace mini_infer::cli
