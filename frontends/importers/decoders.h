// The image formats, each read by its own library. A decoder refuses a file that has lost pixels.
//
// libjpeg and libpng report a failure to a function that must not return. Ours throw: the libraries
// keep all that they allocate in their handles, which are released on the way out.
#pragma once

#include <string>

#include "frontends/importers/picture.h"

namespace mini_infer {

// As the file stores it: grey or RGB, and not yet turned.
struct StoredPicture {
  Picture picture;
  std::string exif;  // Empty if there is none.
};

// What EXIF data starts with in a JPEG file, and in some files of the other formats.
inline constexpr std::string_view kExifHeading("Exif\0\0", 6);

StoredPicture decode_jpeg(std::string_view file, int64_t max_pixels);
StoredPicture decode_png(std::string_view file, int64_t max_pixels);
StoredPicture decode_webp(std::string_view file, int64_t max_pixels);

// Refuses a size beyond the limit. Memory is only reserved, since the rows may never arrive.
Picture start_picture(PictureSize size, int channels, int64_t max_pixels);

// A row's first byte. Adds the rows up to it, if they are not there yet.
uint8_t* picture_row(Picture& picture, int64_t row);

[[noreturn]] void refuse_damaged(std::string_view reason);

}  // namespace mini_infer
