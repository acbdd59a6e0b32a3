#include "host/registry/library_copy.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <boost/algorithm/string/replace.hpp>
#include <cerrno>
#include <cstring>
#include <span>

#include "host/core/error.h"

namespace mini_infer {
namespace {

// The largest page of any processor that Linux runs on.
constexpr uint64_t kLargestPage = uint64_t{64} << 10;

uint64_t next_page(uint64_t offset) {
  return (offset + kLargestPage - 1) / kLargestPage * kLargestPage;
}

template <class Items>
void write_at(const Descriptor& file, uint64_t offset, const Items& items) {
  for (auto rest = std::as_bytes(std::span(items)); !rest.empty();) {
    const ssize_t count = pwrite(file.number(), rest.data(), rest.size(), offset);
    if (count < 0) {
      fail(StatusCode::kRuntime, "cannot be copied into memory: {}", std::strerror(errno));
    }
    rest = rest.subspan(count);
    offset += count;
  }
}

void copy_bytes(const InputFile& source, const Descriptor& copy) {
  constexpr uint64_t kPiece = uint64_t{64} << 10;

  for (uint64_t offset = 0; offset < source.size(); offset += kPiece) {
    write_at(copy, offset, source.read(offset, std::min(kPiece, source.size() - offset)));
  }
}

bool names_a_place(const Elf64_Dyn& entry) {
  return entry.d_tag == DT_RUNPATH || entry.d_tag == DT_RPATH || entry.d_tag == DT_NEEDED;
}

// The loader would take $ORIGIN for the copy's folder. The spelled-out paths are longer, so they go
// into a new segment behind the others, together with a table of segments that has room for it.
void spell_out_origin(const ElfFile& library, const std::string& folder, const Descriptor& copy) {
  std::vector<Elf64_Phdr> segments = library.segments();
  Elf64_Phdr added{.p_type = PT_LOAD,
                   .p_flags = PF_R,
                   .p_offset = next_page(library.file().size()),
                   .p_align = kLargestPage};
  for (const Elf64_Phdr& segment : segments) {
    added.p_vaddr = std::max(added.p_vaddr, next_page(segment.p_vaddr + segment.p_memsz));
  }
  const uint64_t table_bytes = (segments.size() + 1) * sizeof(Elf64_Phdr);

  std::string paths;
  std::vector<Elf64_Dyn> dynamic = library.dynamic();
  for (Elf64_Dyn& entry : dynamic) {
    const std::string written =
        names_a_place(entry) ? library.dynamic_string(entry.d_un.d_val) : "";
    std::string path = boost::replace_all_copy(written, "${ORIGIN}", "$ORIGIN");
    boost::replace_all(path, "$ORIGIN", folder);
    if (path != written) {
      entry.d_un.d_val =
          added.p_vaddr + table_bytes + paths.size() - library.dynamic_value(DT_STRTAB);
      paths += path + '\0';
    }
  }
  if (paths.empty()) {
    return;
  }

  added.p_filesz = added.p_memsz = table_bytes + paths.size();
  for (Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_PHDR) {
      segment.p_offset = added.p_offset;
      segment.p_vaddr = added.p_vaddr;
      segment.p_filesz = segment.p_memsz = table_bytes;
    }
  }
  segments.push_back(added);

  Elf64_Ehdr header = library.header();
  header.e_phoff = added.p_offset;
  header.e_phnum = segments.size();

  write_at(copy, 0, std::span(&header, 1));
  write_at(copy, library.dynamic_offset(), dynamic);
  write_at(copy, added.p_offset, segments);
  write_at(copy, added.p_offset + table_bytes, paths);
}

}  // namespace

std::unique_ptr<Descriptor> copy_library(const ElfFile& library, const std::string& origin) {
  // `ulimit -f` holds for files in memory too, and ends the process that goes beyond it.
  rlimit largest{};
  if (getrlimit(RLIMIT_FSIZE, &largest) == 0 &&
      largest.rlim_cur < library.file().size() + 4 * kLargestPage) {
    return nullptr;
  }

  // The name shows in /proc/PID/maps, and has a limit.
  constexpr size_t kLongestName = 249;
  const std::string& path = library.file().path();
  const std::string name = path.substr(path.size() - std::min(path.size(), kLongestName));

  auto copy = std::make_unique<Descriptor>(memfd_create(name.c_str(), MFD_CLOEXEC));
  if (copy->number() < 0) {
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) {
      fail(StatusCode::kRuntime, "cannot be copied into memory: {}", std::strerror(errno));
    }
    return nullptr;
  }
  copy_bytes(library.file(), *copy);
  spell_out_origin(library, origin, *copy);
  return copy;
}

}  // namespace mini_infer
