// Writing whole files. Shared with the command line, but no part of the public API.
#pragma once

#include <cstdio>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

#include "mini_infer/core/status.h"

namespace mini_infer {

// The file that writing to a path reaches: absolute, and through every link, even one to nothing.
MINI_INFER_API std::string write_target(const std::string& path);

// Makes the folders for a file, and fails unless the file could be written there.
MINI_INFER_API void prepare_to_write(const std::string& path);

// A file that is written piece by piece, beside its target. Only commit puts it in the place of an
// existing one, whose owner and permissions it takes. If the path is a link, the link stays.
class MINI_INFER_API DraftFile {
 public:
  // A draft that is removed unless it is committed.
  explicit DraftFile(const std::string& path);

  // A draft named PATH + SUFFIX, which outlives the process. It goes on from what an earlier one
  // left, and fails while another has it open.
  DraftFile(const std::string& path, const std::string& suffix);

  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  const std::string& draft_path() const { return draft_; }

  void append(std::string_view bytes);
  void flush();
  void truncate(size_t bytes);
  void commit();

 private:
  void open_draft(int flags);
  void take_permissions() const;
  void require(bool succeeded) const;

  std::string path_;
  std::string target_;
  std::string draft_;
  bool lasting_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

// An existing file is replaced only by a complete one.
MINI_INFER_API void write_file(const std::string& path,
                               std::initializer_list<std::string_view> parts);

}  // namespace mini_infer
