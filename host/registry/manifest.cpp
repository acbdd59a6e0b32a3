#include "host/registry/manifest.h"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <optional>

#include "host/core/error.h"
#include "host/core/text.h"
#include "host/registry/script_packs.h"
#include "mini_infer/abi/pack.h"

namespace mini_infer {
namespace {

template <size_t kSize>
std::string text_of(const char (&characters)[kSize]) {
  return {characters, strnlen(characters, kSize)};
}

struct Notes {
  std::optional<mi_manifest> manifest;
  std::string build_id;
};

void read_notes(const ElfFile& file, const Elf64_Phdr& segment, Notes& notes) {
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

// GCC's library is in the system's folders, and Clang's in one that the run path names.
std::string find_sanitizer(const ElfFile& file) {
  std::string library;
  std::string run_path;
  for (const Elf64_Dyn& entry : file.dynamic()) {
    if (entry.d_tag == DT_RUNPATH || entry.d_tag == DT_RPATH) {
      run_path = file.dynamic_string(entry.d_un.d_val);
    } else if (entry.d_tag == DT_NEEDED) {
      const std::string name = file.dynamic_string(entry.d_un.d_val);
      if (name.starts_with("libasan.") || name.starts_with("libclang_rt.asan")) {
        library = name;
      }
    }
  }

  for (const std::string& folder : split(library.empty() ? "" : run_path, ":")) {
    if (std::string path = fmt::format("{}/{}", folder, library); access(path.c_str(), R_OK) == 0) {
      return path;
    }
  }
  return library;
}

}  // namespace

Manifest read_manifest(const ElfFile& file) {
  Notes notes;
  for (const Elf64_Phdr& segment : file.segments()) {
    if (segment.p_type == PT_NOTE) {
      read_notes(file, segment, notes);
    }
  }

  const auto& [manifest, build_id] = notes;
  if (!manifest) {
    refuse("is no pack: the library has no manifest (see MINI_INFER_PACK)");
  }
  if (manifest->abi_major != MI_ABI_MAJOR) {
    refuse("was built for ABI version {}.{}, and this host has major version {}; rebuild it",
           manifest->abi_major, manifest->abi_minor, +MI_ABI_MAJOR);
  }
  return {text_of(manifest->version),
          text_of(manifest->device),
          split(text_of(manifest->needs), ", "),
          manifest->rank,
          build_id,
          find_sanitizer(file)};
}

Manifest read_manifest(const std::string& path) {
  if (is_script_pack(path)) {
    return {.device = "cpu"};
  }
  return with_subject("it", [&] { return read_manifest(ElfFile(InputFile::open(path))); });
}

bool has_address_sanitizer() {
  return dlsym(RTLD_DEFAULT, "__asan_init") != nullptr;
}

}  // namespace mini_infer
