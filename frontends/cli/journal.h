// A .jsonl file on its way. Lines gather in a draft beside it, which outlives an interruption.
#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

namespace mini_infer::cli {

class Journal {
 public:
  // Only a run with the same fingerprint finds the draft again. Fails while another run has it.
  Journal(std::string path, size_t fingerprint);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal();

  // How many of the first images have a whole line in the draft, and have not changed since.
  size_t count_done(const std::vector<std::string>& images) const;

  void keep_first(size_t lines);
  void append(const std::string& lines);

  // The draft becomes the file.
  void finish();

 private:
  [[noreturn]] void fail_to_write() const;

  std::string path_;
  std::string draft_path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> draft_;
};

}  // namespace mini_infer::cli
