#include "frontends/plan_file/archive.h"

#include <bit>

#include "frontends/plan_file/checksum.h"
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

template <class T>
T read_at(std::string_view bytes, size_t offset) {
  T value{};
  std::memcpy(&value, bytes.data() + offset, sizeof(value));
  return value;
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
      file_(with_context([&] { return path_; }, [&] { return FileBytes::map(path_); })) {}

void ArchiveReader::refuse_as_damaged(std::string_view finding) const {
  refuse("{}: the plan file is damaged ({}): copy it or build it again", path_, finding);
}

void ArchiveReader::read_index(saved::Index& index) const {
  const std::string_view bytes = file_.bytes();
  if (!bytes.starts_with(kPlanMagic)) {
    refuse("{}: is not a plan file", path_);
  }
  if (bytes.size() < kHeaderBytes + sizeof(Trailer)) {
    refuse_as_damaged("it is cut short");
  }
  if (const auto version = read_at<uint64_t>(bytes, kPlanMagic.size()); version != kFormatVersion) {
    refuse(
        "{}: the plan file has format version {}, and this Mini-Infer reads up to {}: use a newer "
        "one",
        path_, version, kFormatVersion);
  }

  const auto trailer = read_at<Trailer>(bytes, bytes.size() - sizeof(Trailer));
  if (trailer.offset + trailer.bytes + sizeof(Trailer) != bytes.size()) {
    refuse_as_damaged("it is cut short, or its end has changed");
  }

  saved::Section section;
  section.set_offset(trailer.offset);
  section.set_bytes(trailer.bytes);
  section.set_checksum(trailer.checksum);
  read(section, index);
}

std::string_view ArchiveReader::checked(const saved::Section& section) const {
  const std::string_view all = file_.bytes();
  if (section.offset() > all.size() || section.bytes() > all.size() - section.offset()) {
    refuse_as_damaged("a section lies past its end");
  }

  const std::string_view bytes = all.substr(section.offset(), section.bytes());
  if (mi_checksum_of(bytes.data(), bytes.size()).low != section.checksum()) {
    refuse_as_damaged(fmt::format("the section at byte {} fails its checksum", section.offset()));
  }
  return bytes;
}

void ArchiveReader::read(const saved::Section& section,
                         google::protobuf::MessageLite& message) const {
  const std::string_view bytes = checked(section);
  if (bytes.size() > INT32_MAX ||
      !message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    refuse_as_damaged("a section cannot be parsed");
  }
}

Storage ArchiveReader::load(const saved::Section& section) const {
  return file_.load(checked(section), Allocator::kAlignment);
}

}  // namespace mini_infer
