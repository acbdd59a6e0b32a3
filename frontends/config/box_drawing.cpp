// Boxes and their captions on a picture.
#include <stb_easy_font.h>

#include <algorithm>
#include <array>

#include "frontends/importers/picture.h"
#include "host/core/error.h"
#include "host/core/limits.h"
#include "host/core/unicode.h"
#include "mini_infer/config/detection.h"

namespace mini_infer {
namespace {

using Colour = std::array<uint8_t, 3>;

// All are dark enough for white letters.
constexpr Colour kClassColours[] = {{214, 39, 40},  {31, 110, 180}, {30, 135, 50},  {190, 90, 0},
                                    {130, 80, 180}, {0, 130, 140},  {190, 40, 130}, {120, 80, 60}};
constexpr Colour kWhite = {255, 255, 255};

// The font has only ASCII.
std::string caption_of(const Box& box) {
  constexpr size_t kLongest = 40;

  std::string name;
  for (std::string_view rest = box.label; !rest.empty() && name.size() < kLongest;) {
    const char32_t character = take_character(rest).value_or(U'?');
    name += character >= U' ' && character <= U'~' ? static_cast<char>(character) : '?';
  }
  return fmt::format("{} {:.2f}", name.empty() ? std::to_string(box.index) : name, box.score);
}

class Canvas {
 public:
  explicit Canvas(Picture picture)
      : picture_(std::move(picture)),
        dot_(1 + std::max(picture_.size.height, picture_.size.width) / 600) {}

  void draw(const Box& box) {
    const Colour& colour = kClassColours[box.index % std::size(kClassColours)];
    fill(box.left, box.top, box.right, box.top + dot_, colour);
    fill(box.left, box.bottom - dot_, box.right, box.bottom, colour);
    fill(box.left, box.top, box.left + dot_, box.bottom, colour);
    fill(box.right - dot_, box.top, box.right, box.bottom, colour);
    write(caption_of(box), box.left, box.top, colour);
  }

  const Picture& picture() const { return picture_; }

 private:
  // How the font gives each corner of each stroke.
  struct Vertex {
    float x, y, z;
    uint32_t colour;
  };

  void fill(double left, double top, double right, double bottom, const Colour& colour) {
    const auto within = [](double position, int64_t size) {
      return position > 0 ? static_cast<int64_t>(std::min<double>(position, size)) : 0;
    };
    const auto [height, width] = picture_.size;
    for (int64_t row = within(top, height); row < within(bottom, height); ++row) {
      for (int64_t column = within(left, width); column < within(right, width); ++column) {
        std::ranges::copy(colour, &picture_.pixels[(row * width + column) * 3]);
      }
    }
  }

  // Above that corner, or as near to it as the picture's edges allow.
  void write(std::string text, double left, double top, const Colour& background) {
    constexpr int kLineHeight = 11;
    constexpr size_t kMostVerticesOfALetter = 64;

    const double width = (stb_easy_font_width(text.data()) + 3) * dot_;
    left = std::max(std::min(left, picture_.size.width - width), 0.0);
    top = std::max(top - kLineHeight * dot_, 0.0);
    fill(left, top, left + width, top + kLineHeight * dot_, background);

    std::vector<Vertex> corners(text.size() * kMostVerticesOfALetter);
    const int strokes = stb_easy_font_print(2, 2, text.data(), nullptr, corners.data(),
                                            corners.size() * sizeof(Vertex));
    for (int stroke = 0; stroke < strokes; ++stroke) {
      const Vertex& first = corners[stroke * 4];
      const Vertex& opposite = corners[stroke * 4 + 2];
      fill(left + first.x * dot_, top + first.y * dot_, left + opposite.x * dot_,
           top + opposite.y * dot_, kWhite);
    }
  }

  Picture picture_;
  int64_t dot_;  // The width of a line, in pixels.
};

}  // namespace

Result<std::string> draw_boxes(std::string_view file, const std::vector<Box>& boxes) {
  return capture([&] {
    Canvas canvas(decode_picture(file, 3, limits::kImagePixels));

    // The best comes last, and so lies on top.
    std::for_each(boxes.rbegin(), boxes.rend(), [&](const Box& box) { canvas.draw(box); });
    return encode_jpeg(canvas.picture());
  });
}

}  // namespace mini_infer
