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
#include "host/backends/thread_pool.h"
#include "host/core/memory_budget.h"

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

  // In memory of its own, which is not to be written.
  Storage load(const saved::Section& section) const;

  // A reader for which these sections are already in memory, read by all of the pool's threads.
  // Those that will live equally long lie together, and so in huge pages.
  ArchiveReader with_loaded(const std::vector<saved::Section>& together,
                            const std::vector<saved::Section>& apart, ThreadPool& pool,
                            const MemoryBudget& budget) const;

  [[noreturn]] void refuse_as_damaged(std::string_view finding) const;

 private:
  using SectionKey = std::tuple<uint64_t, uint64_t, uint64_t>;

  static SectionKey key_of(const saved::Section& section);
  void read_bytes(uint64_t offset, size_t bytes, void* destination) const;
  void require_in_file(const saved::Section& section) const;
  size_t padded_bytes(const std::vector<saved::Section>& sections) const;
  void read_checked(const saved::Section& section, void* destination) const;

  std::string path_;
  InputFile file_;
  std::shared_ptr<const std::map<SectionKey, Storage>> loaded_;
};

}  // namespace mini_infer
