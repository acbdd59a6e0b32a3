#include <png.h>

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <span>

#include "frontends/importers/decoders.h"
#include "host/core/text.h"

namespace mini_infer {
namespace {

[[noreturn]] void refuse_png(png_structp /*png*/, const char* message) {
  refuse_damaged(message);
}

// libpng only warns of a wrong checksum of the pixels if it comes after the last row.
void judge_png_warning(png_structp png, const char* message) {
  if (std::string_view(message) == "IDAT: incorrect data check") {
    refuse_png(png, message);
  }
}

void read_png_bytes(png_structp png, uint8_t* target, size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) {
    refuse_damaged("it ends too early");
  }
  std::copy_n(rest.begin(), count, target);
  rest.remove_prefix(count);
}

struct PngHandles {
  PngHandles() = default;
  PngHandles(const PngHandles&) = delete;
  PngHandles& operator=(const PngHandles&) = delete;
  ~PngHandles() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, refuse_png, judge_png_warning);
  png_infop info = png_create_info_struct(png);
};

// ImageMagick writes EXIF as text: a name, a length, and lines of hexadecimal digits.
std::string exif_in_text(std::string_view text) {
  const std::vector<std::string> words = split(text, " \n");

  std::string exif;
  try {
    for (size_t index = 2; index < words.size(); ++index) {
      exif += boost::algorithm::unhex(words[index]);
    }
  } catch (const boost::algorithm::hex_decode_error&) {
    return "";
  }
  return exif;
}

std::string exif_of(png_structp png, png_infop info) {
  png_uint_32 size = 0;
  uint8_t* exif = nullptr;
  if (png_get_eXIf_1(png, info, &size, &exif) != 0) {
    return {exif, exif + size};
  }

  png_textp texts = nullptr;
  const int count = png_get_text(png, info, &texts, nullptr);
  for (const png_text& text : std::span(texts, count)) {
    if (std::string_view(text.key) == "Raw profile type exif") {
      return exif_in_text(text.text);
    }
  }
  return "";
}

}  // namespace

StoredPicture decode_png(std::string_view file, int64_t max_pixels) {
  const PngHandles handles;
  const auto& [png, info] = handles;
  if (info == nullptr) {
    throw std::bad_alloc();
  }

  png_set_read_fn(png, &file, read_png_bytes);
  png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  png_read_info(png, info);

  const bool has_colour = (png_get_color_type(png, info) & PNG_COLOR_MASK_COLOR) != 0;
  Picture picture = start_picture({png_get_image_height(png, info), png_get_image_width(png, info)},
                                  has_colour ? 3 : 1, max_pixels);

  png_set_expand(png);
  png_set_strip_16(png);
  png_set_strip_alpha(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);

  for (int pass = 0; pass < passes; ++pass) {
    for (int64_t row = 0; row < picture.size.height; ++row) {
      png_read_row(png, picture_row(picture, row), nullptr);
    }
  }

  // EXIF may also follow the pixels.
  png_read_end(png, info);
  return {std::move(picture), exif_of(png, info)};
}

}  // namespace mini_infer
