// The bytes of a plan file, little-endian:
//
//   "MINIPLAN", the format version (8 bytes)
//   sections, each aligned to 256 bytes: every tensor, the model, the plan, and last the index
//   the index's offset, size and checksum (8 bytes each)
//
// Whoever refers to a section holds its checksum (XXH3), which is checked when it is first read.
#pragma once

#include <plan_file.pb.h>

#include <map>

#include "frontends/importers/draft_file.h"
#include "frontends/importers/files.h"

namespace mini_infer {

inline constexpr std::string_view kPlanMagic = "MINIPLAN";

class ArchiveWriter {
 public:
  explicit ArchiveWriter(const std::string& path);

  // Equal bytes are written once.
  saved::Section add(std::string_view bytes);
  saved::Section add(const Storage& storage, size_t bytes) {
    return add({static_cast<const char*>(storage.data()), bytes});
  }

  void finish(const saved::Index& index);

 private:
  void append(std::string_view bytes);

  DraftFile file_;
  uint64_t size_ = 0;
  std::map<std::tuple<uint64_t, uint64_t, size_t>, saved::Section> written_;
};

// A handle.
class ArchiveReader {
 public:
  explicit ArchiveReader(std::string path);

  const std::string& path() const { return path_; }

  void read_index(saved::Index& index) const;
  void read(const saved::Section& section, google::protobuf::MessageLite& message) const;

  // Mapped, and read-only.
  Storage load(const saved::Section& section) const;

  [[noreturn]] void refuse_as_damaged(std::string_view finding) const;

 private:
  std::string_view checked(const saved::Section& section) const;

  std::string path_;
  FileBytes file_;
};

}  // namespace mini_infer
