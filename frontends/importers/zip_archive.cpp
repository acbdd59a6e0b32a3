#include "frontends/importers/zip_archive.h"

#include <minizip/unzip.h>

#include <algorithm>

#include "frontends/importers/files.h"
#include "host/core/error.h"

namespace mini_infer {
namespace {

void require_intact(bool is_intact) {
  if (!is_intact) {
    refuse("is truncated or damaged, or no ZIP archive");
  }
}

unz_file_info64 current_member(unzFile zip) {
  unz_file_info64 member{};
  require_intact(unzGetCurrentFileInfo64(zip, &member, nullptr, 0, nullptr, 0, nullptr, 0) ==
                 UNZ_OK);
  return member;
}

}  // namespace

ZipArchive::ZipArchive(const std::string& path)
    : file_size_(open_file(path).size()), zip_(unzOpen64(path.c_str()), unzClose) {
  unz_global_info64 archive{};
  require_intact(zip_ && unzGetGlobalInfo64(zip_.get(), &archive) == UNZ_OK);

  for (uint64_t index = 0; index < archive.number_entry; ++index) {
    require_intact(index == 0 || unzGoToNextFile(zip_.get()) == UNZ_OK);

    std::string& name = names_.emplace_back(current_member(zip_.get()).size_filename, '\0');
    unzGetCurrentFileInfo64(zip_.get(), nullptr, name.data(), name.size(), nullptr, 0, nullptr, 0);
    positions_.push_back(unzGetOffset64(zip_.get()));
  }
}

size_t ZipArchive::open_member(size_t index) {
  // Deflate cannot do better, so a size beyond this is a lie that would only take memory.
  constexpr size_t kBestRatio = 1032;
  constexpr unsigned kEncrypted = 1;

  require_intact(unzSetOffset64(zip_.get(), positions_.at(index)) == UNZ_OK);
  const unz_file_info64 member = current_member(zip_.get());
  if ((member.flag & kEncrypted) != 0 ||
      (member.compression_method != 0 && member.compression_method != Z_DEFLATED)) {
    refuse("is encrypted, or not compressed as np.savez_compressed does it");
  }

  require_intact(member.uncompressed_size / kBestRatio <= file_size_ &&
                 unzOpenCurrentFile(zip_.get()) == UNZ_OK);
  return member.uncompressed_size;
}

void ZipArchive::read(char* target, size_t count) {
  constexpr size_t kPiece = size_t{1} << 30;

  for (size_t done = 0; done < count; done += kPiece) {
    const auto piece = static_cast<int>(std::min(kPiece, count - done));
    require_intact(unzReadCurrentFile(zip_.get(), target + done, piece) == piece);
  }
}

void ZipArchive::close_member() {
  if (unzCloseCurrentFile(zip_.get()) != UNZ_OK) {
    refuse("is damaged: its checksum is wrong");
  }
}

}  // namespace mini_infer
