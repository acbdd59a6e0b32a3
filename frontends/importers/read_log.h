// Which files a command has read. Only the importers know of some, such as a model's external data.
#pragma once

#include <sys/stat.h>

#include <map>
#include <string>

#include "mini_infer/core/status.h"

namespace mini_infer {

// Lists the files that open_file opens on this thread while it lives.
class MINI_INFER_API ReadLog {
 public:
  ReadLog();
  ReadLog(const ReadLog&) = delete;
  ReadLog& operator=(const ReadLog&) = delete;
  ~ReadLog();

  // Does nothing on a thread that has no log.
  static void note(const std::string& path, const struct stat& facts);

  // By path, each as it was when it was first opened.
  const std::map<std::string, struct stat>& files() const { return files_; }

 private:
  std::map<std::string, struct stat> files_;
  ReadLog* outer_;
};

}  // namespace mini_infer
