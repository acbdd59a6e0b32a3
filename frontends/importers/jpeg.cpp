// libjpeg's headers need these first, and each other in this order.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <algorithm>
#include <array>
#include <memory>

#include "frontends/importers/decoders.h"
#include "host/core/error.h"
#include "host/core/limits.h"

namespace mini_infer {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;

struct JpegErrors : jpeg_error_mgr {
  bool ended_early = false;
};

[[noreturn]] void refuse_jpeg(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  jpeg->err->format_message(jpeg, message.data());

  switch (jpeg->err->msg_code) {
    case JERR_OUT_OF_MEMORY:
      throw std::bad_alloc();
    case JERR_BAD_PRECISION:
    case JERR_SOF_UNSUPPORTED:
    case JERR_CONVERSION_NOTIMPL:
      refuse("is a kind of JPEG that cannot be read: {}", message.data());
    default:
      refuse_damaged(message.data());
  }
}

// After some warnings libjpeg makes up pixels. Others are harmless, such as those about the padding
// that webcams write.
void judge_warning(j_common_ptr jpeg, int /*level*/) {
  switch (jpeg->err->msg_code) {
    case JWRN_JPEG_EOF:
      static_cast<JpegErrors*>(jpeg->err)->ended_early = true;
      break;
    case JWRN_ARITH_BAD_CODE:
    case JWRN_BOGUS_PROGRESSION:
    case JWRN_HIT_MARKER:
    case JWRN_HUFF_BAD_CODE:
    case JWRN_MUST_RESYNC:
      refuse_jpeg(jpeg);
    default:
      break;
  }
}

void limit_scans(j_common_ptr jpeg) {
  if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > limits::kJpegScans) {
    refuse("has more than {} scans, which is the limit", limits::kJpegScans);
  }
}

// For a file without its end marker. A Huffman scan that is cut short has its own warning, so only
// whole scans can be missing here.
bool has_every_scan(jpeg_decompress_struct& jpeg) {
  if (jpeg.arith_code != FALSE) {
    return false;
  }
  if (jpeg.progressive_mode == FALSE) {
    return jpeg_has_multiple_scans(&jpeg) == FALSE || jpeg.input_scan_number >= jpeg.num_components;
  }

  return std::all_of(jpeg.coef_bits, jpeg.coef_bits + jpeg.num_components, [](const auto& missing) {
    return std::ranges::count(missing, 0) == DCTSIZE2;
  });
}

std::string exif_of(const jpeg_decompress_struct& jpeg) {
  for (auto* marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(kExifHeading)) {
      return std::string(data);
    }
  }
  return "";
}

// The inks are stored inverted. Like Pillow, this assumes so with or without Adobe's marker.
void inks_to_rgb(const std::vector<uint8_t>& inks, uint8_t* rgb) {
  for (size_t pixel = 0; pixel < inks.size(); pixel += 4) {
    for (size_t channel = 0; channel < 3; ++channel) {
      *rgb++ = (inks[pixel + channel] * inks[pixel + 3] + 127) / 255;
    }
  }
}

}  // namespace

StoredPicture decode_jpeg(std::string_view file, int64_t max_pixels) {
  JpegErrors errors{};
  jpeg_std_error(&errors);
  errors.error_exit = refuse_jpeg;
  errors.emit_message = judge_warning;
  jpeg_progress_mgr progress{.progress_monitor = limit_scans};

  jpeg_decompress_struct jpeg{.err = &errors};
  jpeg_create_decompress(&jpeg);
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> release(
      &jpeg, jpeg_destroy_decompress);

  jpeg.progress = &progress;
  jpeg_mem_src(&jpeg, reinterpret_cast<const uint8_t*>(file.data()), file.size());
  jpeg_save_markers(&jpeg, kExifMarker, UINT16_MAX);
  jpeg_read_header(&jpeg, TRUE);

  const bool is_grey = jpeg.out_color_space == JCS_GRAYSCALE;
  const bool has_inks = jpeg.out_color_space == JCS_CMYK;
  jpeg.out_color_space = is_grey || has_inks ? jpeg.out_color_space : JCS_RGB;
  StoredPicture stored{
      start_picture({jpeg.image_height, jpeg.image_width}, is_grey ? 1 : 3, max_pixels),
      exif_of(jpeg)};

  jpeg_start_decompress(&jpeg);
  std::vector<uint8_t> inks(has_inks ? size_t{4} * jpeg.output_width : 0);
  for (int64_t row = 0; row < jpeg.output_height; ++row) {
    uint8_t* pixels = picture_row(stored.picture, row);
    uint8_t* target = has_inks ? inks.data() : pixels;
    jpeg_read_scanlines(&jpeg, &target, 1);
    inks_to_rgb(inks, pixels);
  }

  if (errors.ended_early && !has_every_scan(jpeg)) {
    refuse_damaged("it ends before its last scan does");
  }
  return stored;
}

}  // namespace mini_infer
