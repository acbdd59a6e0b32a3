// A .npy file on its way. It joins the results of one run after another along the first axis.
#pragma once

#include "frontends/cli/output_guard.h"
#include "frontends/cli/reports.h"

namespace mini_infer::cli {

class ArrayFile {
 public:
  // With `lists_images`, a second file says which rows belong to which image.
  ArrayFile(std::string path, bool lists_images, OutputGuard& guard);

  const std::string& path() const { return path_; }

  // Takes the output of this name, and keeps a place for each image that was skipped.
  void add(const RunResult& result, const std::string& output);

  void finish() const;

 private:
  // What one image gave. Where the rows of a batch cannot be told apart, what all its images gave.
  struct Piece {
    std::vector<std::string> images;
    Tensor rows;  // Empty for a skipped image.
    std::string problem;
  };

  void require_joinable(const Tensor& tensor, const std::vector<std::string>& images);
  Tensor placeholder() const;

  std::string path_;
  std::string list_path_;
  bool lists_images_;
  Tensor first_;
  std::vector<Piece> pieces_;
};

}  // namespace mini_infer::cli
