#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <memory>

#include "frontends/importers/decoders.h"

namespace mini_infer {
namespace {

std::string exif_of(const WebPDemuxer* chunks) {
  WebPChunkIterator found{};
  if (WebPDemuxGetChunk(chunks, "EXIF", 1, &found) == 0) {
    return "";
  }

  std::string exif(found.chunk.bytes, found.chunk.bytes + found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return exif;
}

}  // namespace

// The decoder of animations also reads still pictures. Of an animation, this takes the first frame.
StoredPicture decode_webp(std::string_view file, int64_t max_pixels) {
  const WebPData data{reinterpret_cast<const uint8_t*>(file.data()), file.size()};

  int width = 0;
  int height = 0;
  if (WebPGetInfo(data.bytes, data.size, &width, &height) == 0) {
    refuse_damaged("its WebP header cannot be read");
  }
  Picture picture = start_picture({height, width}, 3, max_pixels);

  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo canvas{};
  uint8_t* rgba = nullptr;
  int timestamp = 0;
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &canvas) == 0 ||
      PictureSize{canvas.canvas_height, canvas.canvas_width} != picture.size ||
      WebPAnimDecoderGetNext(decoder.get(), &rgba, &timestamp) == 0) {
    refuse_damaged("its WebP data cannot be decoded");
  }

  for (int64_t row = 0; row < height; ++row) {
    uint8_t* rgb = picture_row(picture, row);
    for (int column = 0; column < width; ++column, rgba += 4) {
      rgb = std::copy_n(rgba, 3, rgb);
    }
  }
  return {std::move(picture), exif_of(WebPAnimDecoderGetDemuxer(decoder.get()))};
}

}  // namespace mini_infer
