// libjpeg's headers need these first, and each other in this order.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
// clang-format on

#include <algorithm>
#include <array>
#include <memory>

#include "frontends/importers/picture.h"
#include "host/core/error.h"

namespace mini_infer {
namespace {

constexpr int kQuality = 92;

[[noreturn]] void fail_to_encode(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  jpeg->err->format_message(jpeg, message.data());
  fail(StatusCode::kRuntime, "cannot be written as a JPEG file: {}", message.data());
}

// libjpeg's own destination in memory leaks its buffer after an error.
struct StringDestination : jpeg_destination_mgr {
  StringDestination() : jpeg_destination_mgr{} {
    init_destination = [](j_compress_ptr jpeg) { grow(jpeg); };
    empty_output_buffer = grow;
    term_destination = [](j_compress_ptr /*jpeg*/) {};
  }

  static boolean grow(j_compress_ptr jpeg) {
    constexpr size_t kLeastRoom = 4096;

    auto& self = *static_cast<StringDestination*>(jpeg->dest);
    const size_t written = self.bytes.size();
    self.bytes.resize(2 * written + kLeastRoom);
    self.next_output_byte = reinterpret_cast<JOCTET*>(self.bytes.data()) + written;
    self.free_in_buffer = self.bytes.size() - written;
    return TRUE;
  }

  std::string bytes;
};

}  // namespace

std::string encode_jpeg(const Picture& picture) {
  const auto [height, width] = picture.size;
  if (std::max(height, width) > JPEG_MAX_DIMENSION) {
    refuse("is {}x{}, and a JPEG file has sides of at most {}", width, height, JPEG_MAX_DIMENSION);
  }

  jpeg_error_mgr errors{};
  jpeg_std_error(&errors);
  errors.error_exit = fail_to_encode;

  jpeg_compress_struct jpeg{.err = &errors};
  jpeg_create_compress(&jpeg);
  const std::unique_ptr<jpeg_compress_struct, void (*)(j_compress_ptr)> release(
      &jpeg, jpeg_destroy_compress);

  StringDestination file;
  jpeg.dest = &file;
  jpeg.image_height = height;
  jpeg.image_width = width;
  jpeg.input_components = 3;
  jpeg.in_color_space = JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, kQuality, TRUE);

  // Every pixel keeps its own colour, or thin lines would lose theirs.
  jpeg.comp_info[0].h_samp_factor = 1;
  jpeg.comp_info[0].v_samp_factor = 1;

  jpeg_start_compress(&jpeg, TRUE);
  for (int64_t row = 0; row < height; ++row) {
    auto* pixels = const_cast<uint8_t*>(&picture.pixels[row * width * 3]);
    jpeg_write_scanlines(&jpeg, &pixels, 1);
  }
  jpeg_finish_compress(&jpeg);

  file.bytes.resize(file.bytes.size() - file.free_in_buffer);
  return std::move(file.bytes);
}

}  // namespace mini_infer
