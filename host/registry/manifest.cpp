#include "host/registry/manifest.h"

#include <elf.h>

#include <array>
#include <cstring>
#include <fstream>
#include <optional>

#include "host/core/error.h"
#include "host/core/text.h"
#include "mini_infer/abi/pack.h"

namespace mini_infer {
namespace {

class ElfFile {
 public:
  explicit ElfFile(const std::string& path) : file_(path, std::ios::binary | std::ios::ate) {
    if (!file_) {
      refuse("it cannot be opened: {}", std::strerror(errno));
    }
    size_ = static_cast<uint64_t>(file_.tellg());
  }

  uint64_t size() const { return size_; }

  void require_range(uint64_t offset, uint64_t bytes) const {
    if (offset > size_ || bytes > size_ - offset) {
      refuse("the file is cut short; copy it again");
    }
  }

  // Reads at most `bytes`, and leaves the rest zero.
  template <class T>
  T read(uint64_t offset, uint64_t bytes = sizeof(T)) {
    bytes = std::min<uint64_t>(bytes, sizeof(T));
    require_range(offset, bytes);

    T value{};
    file_.seekg(static_cast<std::streamoff>(offset));
    file_.read(reinterpret_cast<char*>(&value), static_cast<std::streamsize>(bytes));
    return value;
  }

 private:
  std::ifstream file_;
  uint64_t size_ = 0;
};

template <size_t kSize>
std::string text_of(const char (&characters)[kSize]) {
  return {characters, strnlen(characters, kSize)};
}

struct Notes {
  std::optional<mi_manifest> manifest;
  std::string build_id;
};

void read_notes(ElfFile& file, const Elf64_Phdr& segment, Notes& notes) {
  const uint64_t alignment = segment.p_align == 8 ? 8 : 4;
  const auto padded = [&](uint64_t bytes) { return (bytes + alignment - 1) & ~(alignment - 1); };

  uint64_t offset = segment.p_offset;
  while (offset + sizeof(Elf64_Nhdr) <= segment.p_offset + segment.p_filesz) {
    const auto header = file.read<Elf64_Nhdr>(offset);
    const uint64_t contents = padded(sizeof(header) + header.n_namesz);

    const auto note = file.read<mi_manifest_note>(offset, contents + header.n_descsz);
    if (header.n_namesz == sizeof(MI_NOTE_OWNER) && text_of(note.owner) == MI_NOTE_OWNER) {
      notes.manifest = note.manifest;
    } else if (header.n_type == NT_GNU_BUILD_ID && text_of(note.owner) == ELF_NOTE_GNU) {
      const auto id = file.read<std::array<uint64_t, 2>>(offset + contents, header.n_descsz);
      notes.build_id = fmt::format("{:016x}{:016x}", id[0], id[1]);
    }
    offset += contents + padded(header.n_descsz);
  }
}

}  // namespace

Manifest read_manifest(const std::string& path) {
  ElfFile file(path);

  const auto header = file.read<Elf64_Ehdr>(0, file.size());
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) {
    refuse("it is no pack: the file is not a 64-bit shared library");
  }

  // The section headers end the file.
  file.require_range(header.e_shoff, uint64_t{header.e_shnum} * header.e_shentsize);

  Notes notes;
  for (int index = 0; index < header.e_phnum; ++index) {
    const auto segment = file.read<Elf64_Phdr>(header.e_phoff + index * sizeof(Elf64_Phdr));
    // The dynamic loader would crash on a file that was only half copied.
    file.require_range(segment.p_offset, segment.p_filesz);
    if (segment.p_type == PT_NOTE) {
      read_notes(file, segment, notes);
    }
  }

  const auto& [manifest, build_id] = notes;
  if (!manifest) {
    refuse("it is no pack: the library has no manifest (see MINI_INFER_PACK)");
  }
  if (manifest->abi_major != MI_ABI_MAJOR) {
    refuse("it was built for ABI version {}.{}, and this host has major version {}; rebuild it",
           manifest->abi_major, manifest->abi_minor, +MI_ABI_MAJOR);
  }
  return {text_of(manifest->version), text_of(manifest->device),
          split(text_of(manifest->needs), ", "), manifest->rank, build_id};
}

}  // namespace mini_infer
