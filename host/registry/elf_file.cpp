#include "host/registry/elf_file.h"

#include <array>
#include <cstring>

#include "host/core/error.h"

namespace mini_infer {
namespace {

// Downloaders, and some file systems, give a file its full length first and fill it afterwards.
void require_filled(bool is_filled) {
  if (!is_filled) {
    refuse("is incomplete: part of it is still zeros. Copy it again");
  }
}

// The dynamic loader would say only that there is no such file.
void require_this_architecture(Elf64_Half machine) {
#if defined(__aarch64__)
  constexpr Elf64_Half kOurs = EM_AARCH64;
#else
  constexpr Elf64_Half kOurs = EM_X86_64;
#endif
  const auto name = [](Elf64_Half each) {
    return each == EM_X86_64 ? "x86-64" : each == EM_AARCH64 ? "aarch64" : "another architecture";
  };

  require_filled(machine != EM_NONE);
  if (machine != kOurs) {
    refuse("was built for {}, and this machine is {}; rebuild it", name(machine), name(kOurs));
  }
}

}  // namespace

ElfFile::ElfFile(InputFile file)
    : file_(std::move(file)), header_(read<Elf64_Ehdr>(0, file_.size())) {
  if (std::memcmp(header_.e_ident, ELFMAG, SELFMAG) != 0 ||
      header_.e_ident[EI_CLASS] != ELFCLASS64) {
    refuse("is no pack: the file is not a 64-bit shared library");
  }

  segments_ = read_table<Elf64_Phdr>(header_.e_phoff, header_.e_phnum);
  for (const Elf64_Phdr& segment : segments_) {
    require_range(segment.p_offset, segment.p_filesz);
  }
  require_this_architecture(header_.e_machine);
  check_sections();
  read_dynamic_section();
}

void ElfFile::require_range(uint64_t offset, uint64_t bytes) const {
  if (offset > file_.size() || bytes > file_.size() - offset) {
    refuse("is cut short: copy it again");
  }
}

template <class T>
std::vector<T> ElfFile::read_table(uint64_t offset, uint64_t count) const {
  require_range(offset, count * sizeof(T));
  std::vector<T> table(count);
  file_.read(offset, count * sizeof(T), table.data());
  return table;
}

// A download in several parts may leave gaps. They show in what never has a page of zeros.
void ElfFile::require_no_gap(uint64_t offset, uint64_t bytes) const {
  using Sample = std::array<uint64_t, 512>;
  constexpr uint64_t kSampleDistance = uint64_t{64} << 10;

  for (uint64_t at = 0; at + sizeof(Sample) <= bytes; at += kSampleDistance) {
    require_filled(read<Sample>(offset + at) != Sample{});
  }
}

// Linkers end the file with the section headers, of which only the first is all zeros.
void ElfFile::check_sections() const {
  const auto sections = read_table<Elf64_Shdr>(header_.e_shoff, header_.e_shnum);
  require_filled(sections.size() < 2 || sections.back().sh_type != SHT_NULL);

  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type == SHT_PROGBITS && (section.sh_flags & SHF_EXECINSTR) != 0) {
      require_no_gap(section.sh_offset, section.sh_size);
    }
  }
}

// Tools that repair wheels move this section and its strings behind the section headers.
void ElfFile::read_dynamic_section() {
  const auto segment = std::ranges::find(segments_, PT_DYNAMIC, &Elf64_Phdr::p_type);
  require_filled(segment != segments_.end());

  dynamic_offset_ = segment->p_offset;
  dynamic_ = read_table<Elf64_Dyn>(dynamic_offset_, segment->p_filesz / sizeof(Elf64_Dyn));
  dynamic_.erase(std::ranges::find(dynamic_, DT_NULL, &Elf64_Dyn::d_tag), dynamic_.end());

  require_filled(dynamic_value(DT_SYMTAB) != 0 && dynamic_value(DT_STRSZ) >= 2);
  for (const Elf64_Dyn& entry : dynamic_) {
    if (entry.d_tag == DT_NEEDED) {
      require_filled(!dynamic_string(entry.d_un.d_val).empty());
    }
  }

  // The dynamic loader ends the process if one of these relocations is blank.
  if (const uint64_t relative = dynamic_value(DT_RELACOUNT); relative > 0) {
    require_no_gap(offset_of(dynamic_value(DT_RELA)), relative * sizeof(Elf64_Rela));
  }
}

uint64_t ElfFile::dynamic_value(int64_t tag) const {
  const auto entry = std::ranges::find(dynamic_, tag, &Elf64_Dyn::d_tag);
  return entry != dynamic_.end() ? entry->d_un.d_val : 0;
}

std::string ElfFile::dynamic_string(uint64_t offset) const {
  constexpr uint64_t kLongest = uint64_t{64} << 10;

  const uint64_t table_bytes = dynamic_value(DT_STRSZ);
  require_filled(offset < table_bytes);
  const std::string rest = file_.read(offset_of(dynamic_value(DT_STRTAB)) + offset,
                                      std::min(table_bytes - offset, kLongest));
  return rest.substr(0, rest.find('\0'));
}

bool ElfFile::names_symbol(std::string_view name) const {
  const uint64_t table = offset_of(dynamic_value(DT_STRTAB));
  require_range(table, dynamic_value(DT_STRSZ));
  return file_.read(table, dynamic_value(DT_STRSZ)).find(std::string(name) + '\0') !=
         std::string::npos;
}

uint64_t ElfFile::offset_of(uint64_t address) const {
  const auto segment = std::ranges::find_if(segments_, [&](const Elf64_Phdr& each) {
    return each.p_type == PT_LOAD && address - each.p_vaddr < each.p_filesz;
  });
  require_filled(segment != segments_.end());
  return segment->p_offset + address - segment->p_vaddr;
}

}  // namespace mini_infer
