// Results on their way to files.
#pragma once

#include "host/cli/reports.h"

namespace mini_infer::cli {

struct OutputPath {
  std::string output;
  std::string path;
};

// Each output once, in order, at FOLDER/NAME.npy, with `_` for what a file's name cannot hold.
std::vector<OutputPath> npy_paths(const std::string& folder,
                                  const std::vector<TensorInfo>& outputs);

// Gathers results and writes them at the end, so that a failed run replaces no earlier file.
class OutputFiles {
 public:
  // A .npy file joins what it is given along the first axis. A .jsonl file gets a line a row.
  void add(const std::string& path, OutputResult& output, const std::vector<std::string>& images);

  void write() const;

 private:
  struct Array {
    std::string output;
    std::vector<Tensor> parts;
  };

  std::map<std::string, Array> arrays_;
  std::map<std::string, std::string> texts_;
};

}  // namespace mini_infer::cli
