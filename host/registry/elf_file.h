// The headers of a shared library, checked so that a file which was only partly copied is refused.
// The dynamic loader would crash on it.
#pragma once

#include <elf.h>

#include <algorithm>
#include <vector>

#include "host/core/input_file.h"

namespace mini_infer {

class ElfFile {
 public:
  explicit ElfFile(InputFile file);

  const InputFile& file() const { return file_; }
  const Elf64_Ehdr& header() const { return header_; }
  const std::vector<Elf64_Phdr>& segments() const { return segments_; }

  // The dynamic section without its end mark, where it starts, and the strings that it refers to.
  const std::vector<Elf64_Dyn>& dynamic() const { return dynamic_; }
  uint64_t dynamic_offset() const { return dynamic_offset_; }
  uint64_t dynamic_value(int64_t tag) const;
  std::string dynamic_string(uint64_t offset) const;

  // Whether it imports or exports a symbol whose name ends so.
  bool names_symbol(std::string_view name) const;

  // Reads at most `bytes`, and leaves the rest zero.
  template <class T>
  T read(uint64_t offset, uint64_t bytes = sizeof(T)) const {
    T value{};
    file_.read(offset, std::min<uint64_t>(bytes, sizeof(T)), &value);
    return value;
  }

 private:
  template <class T>
  std::vector<T> read_table(uint64_t offset, uint64_t count) const;

  void require_range(uint64_t offset, uint64_t bytes) const;
  void require_no_gap(uint64_t offset, uint64_t bytes) const;
  void check_sections() const;
  void read_dynamic_section();
  uint64_t offset_of(uint64_t address) const;

  InputFile file_;
  Elf64_Ehdr header_;
  std::vector<Elf64_Phdr> segments_;
  std::vector<Elf64_Dyn> dynamic_;
  uint64_t dynamic_offset_ = 0;
};

}  // namespace mini_infer
