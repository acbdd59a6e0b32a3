#include "frontends/plan_file/archive.h"

#include <bit>
#include <set>

#include "frontends/plan_file/checksum.h"
#include "frontends/plan_file/huge_pages.h"
#include "host/core/alignment.h"
#include "host/core/error.h"

namespace mini_infer {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kFormatVersion = 1;
constexpr size_t kHeaderBytes = kPlanMagic.size() + sizeof(kFormatVersion);

struct Trailer {
  uint64_t offset;
  uint64_t bytes;
  uint64_t checksum;
};

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

}  // namespace

ArchiveWriter::ArchiveWriter(const std::string& path) : file_(path) {
  append(kPlanMagic);
  append(bytes_of(kFormatVersion));
}

void ArchiveWriter::append(std::string_view bytes) {
  file_.append(bytes);
  size_ += bytes.size();
}

saved::Section ArchiveWriter::add(std::string_view bytes) {
  const mi_checksum sum = mi_checksum_of(bytes.data(), bytes.size());
  const auto [entry, is_new] = written_.try_emplace({sum.low, sum.high, bytes.size()});
  saved::Section& section = entry->second;

  if (is_new) {
    append(std::string(-size_ % Allocator::kAlignment, '\0'));
    section.set_offset(size_);
    section.set_bytes(bytes.size());
    section.set_checksum(sum.low);
    append(bytes);
  }
  return section;
}

void ArchiveWriter::finish(const saved::Index& index) {
  const saved::Section section = add(index.SerializeAsString());
  append(bytes_of(Trailer{section.offset(), section.bytes(), section.checksum()}));
  file_.commit();
}

ArchiveReader::ArchiveReader(std::string path)
    : path_(std::move(path)),
      file_(with_context([&] { return path_; }, [&] { return open_file(path_); })) {}

void ArchiveReader::refuse_as_damaged(std::string_view finding) const {
  refuse("{}: the plan file is damaged ({}): copy it or build it again", path_, finding);
}

void ArchiveReader::read_index(saved::Index& index) const {
  if (with_context([&] { return path_; }, [&] { return file_.head(kPlanMagic.size()); }) !=
      kPlanMagic) {
    refuse("{}: is not a plan file", path_);
  }
  if (file_.size() < kHeaderBytes + sizeof(Trailer)) {
    refuse_as_damaged("it is cut short");
  }

  uint64_t version = 0;
  read_bytes(kPlanMagic.size(), sizeof(version), &version);
  if (version != kFormatVersion) {
    refuse(
        "{}: the plan file has format version {}, and this Mini-Infer reads up to {}: use a newer "
        "one",
        path_, version, kFormatVersion);
  }

  Trailer trailer{};
  read_bytes(file_.size() - sizeof(trailer), sizeof(trailer), &trailer);
  if (trailer.offset + trailer.bytes + sizeof(Trailer) != file_.size()) {
    refuse_as_damaged("it is cut short, or its end has changed");
  }

  saved::Section section;
  section.set_offset(trailer.offset);
  section.set_bytes(trailer.bytes);
  section.set_checksum(trailer.checksum);
  read(section, index);
}

ArchiveReader::SectionKey ArchiveReader::key_of(const saved::Section& section) {
  return {section.offset(), section.bytes(), section.checksum()};
}

void ArchiveReader::read_bytes(uint64_t offset, size_t bytes, void* destination) const {
  with_context([&] { return path_; }, [&] { file_.read(offset, bytes, destination); });
}

void ArchiveReader::require_in_file(const saved::Section& section) const {
  if (section.offset() > file_.size() || section.bytes() > file_.size() - section.offset()) {
    refuse_as_damaged("a section lies past its end");
  }
}

void ArchiveReader::read_checked(const saved::Section& section, void* destination) const {
  read_bytes(section.offset(), section.bytes(), destination);
  if (mi_checksum_of(destination, section.bytes()).low != section.checksum()) {
    refuse_as_damaged(fmt::format("the section at byte {} fails its checksum", section.offset()));
  }
}

void ArchiveReader::read(const saved::Section& section,
                         google::protobuf::MessageLite& message) const {
  const Storage bytes = load(section);
  if (bytes.bytes() > INT32_MAX ||
      !message.ParseFromArray(bytes.data(), static_cast<int>(bytes.bytes()))) {
    refuse_as_damaged("a section cannot be parsed");
  }
}

Storage ArchiveReader::load(const saved::Section& section) const {
  if (loaded_ && loaded_->contains(key_of(section))) {
    return loaded_->at(key_of(section));
  }

  require_in_file(section);
  Storage storage = Storage::allocate(section.bytes()).value();
  read_checked(section, storage.data());
  return storage;
}

size_t ArchiveReader::padded_bytes(const std::vector<saved::Section>& sections) const {
  std::set<SectionKey> seen;
  size_t total = 0;
  for (const saved::Section& section : sections) {
    require_in_file(section);
    total += seen.insert(key_of(section)).second ? round_up_to_alignment(section.bytes()) : 0;
    if (total > file_.size()) {
      refuse_as_damaged("its sections overlap");
    }
  }
  return total;
}

ArchiveReader ArchiveReader::with_loaded(const std::vector<saved::Section>& together,
                                         const std::vector<saved::Section>& apart, ThreadPool& pool,
                                         const MemoryBudget& budget) const {
  struct Read {
    const saved::Section* section;
    void* destination;
    Status status;
  };

  const size_t block_bytes = padded_bytes(together);
  budget.require_room(block_bytes + padded_bytes(apart));
  const Storage block = Storage::allocate(block_bytes).value();

  auto loaded = std::make_shared<std::map<SectionKey, Storage>>();
  std::vector<Read> reads;
  size_t used = 0;
  for (const auto* sections : {&apart, &together}) {
    for (const saved::Section& section : *sections) {
      const auto [entry, is_new] = loaded->try_emplace(key_of(section));
      if (!is_new) {
        continue;
      }
      if (sections == &together) {
        entry->second = block.slice(used, section.bytes());
        used += round_up_to_alignment(section.bytes());
      } else {
        entry->second = Storage::allocate(section.bytes()).value();
      }
      reads.push_back({&section, entry->second.data()});
    }
  }

  HugePageWatch pages;
  pool.for_each(std::ssize(reads), [&](int64_t index) {
    Read& read = reads[index];
    pages.prepare(read.destination, read.section->bytes());
    read.status = capture([&] { read_checked(*read.section, read.destination); });
  });
  for (const Read& read : reads) {
    read.status.check();
  }

  ArchiveReader reader = *this;
  reader.loaded_ = std::move(loaded);
  return reader;
}

}  // namespace mini_infer
