// Written by hand, since a folder's results run to millions of numbers.
#include <cmath>

#include "frontends/cli/reports.h"
#include "frontends/cli/tensors.h"
#include "host/core/elements.h"
#include "host/core/error.h"
#include "host/core/text.h"
#include "host/core/unicode.h"

namespace mini_infer::cli {
namespace {

template <class Number>
std::string json_number(Number number) {
  return std::isfinite(number) ? fmt::format("{}", number) : "null";
}

std::string json_values(const Tensor& tensor, size_t start, size_t count) {
  if (tensor.dtype() == DataType::kString) {
    return join(tensor.elements<const String>().subspan(start, count), ",",
                [](String string) { return json_string(string.view()); });
  }

  std::string text;
  sdk::AllTypes::visit(tensor.dtype(), [&](auto tag) {
    using T = typename decltype(tag)::Type;
    using Widened = std::conditional_t<std::is_class_v<T>, float, T>;
    for (const T element : tensor.elements<const T>().subspan(start, count)) {
      text += text.empty() ? "" : ",";
      text += json_number(+static_cast<Widened>(element));
    }
  });
  return text;
}

std::string json_top(const std::vector<Prediction>& top) {
  const auto to_text = [](const Prediction& prediction) {
    return fmt::format(
        R"({{"index":{},"score":{}{}}})", prediction.index,
        json_number(static_cast<float>(prediction.score)),
        prediction.label.empty() ? "" : R"(,"label":)" + json_string(prediction.label));
  };
  return fmt::format("[{}]", join(top, ",", to_text));
}

std::string json_boxes(const std::vector<Box>& boxes) {
  const auto to_text = [](const Box& box) {
    return fmt::format(R"({{"index":{},"score":{}{},"box":[{:.2f},{:.2f},{:.2f},{:.2f}]}})",
                       box.index, json_number(static_cast<float>(box.score)),
                       box.label.empty() ? "" : R"(,"label":)" + json_string(box.label), box.left,
                       box.top, box.right, box.bottom);
  };
  return fmt::format("[{}]", join(boxes, ",", to_text));
}

// The members for one of the output's rows, which are equal parts of it.
std::string json_row(const OutputResult& output, size_t row, size_t rows) {
  if (!output.boxes.empty()) {
    return R"("boxes":)" + json_boxes(output.boxes[row]);
  }

  Shape shape = output.tensor.shape();
  if (!shape.empty() && shape.front() == rows) {
    shape.erase(shape.begin());
  } else if (rows != 1) {
    refuse("output '{}' ({}) has no row for each of {} images: set `batch: 1`", output.name,
           describe(output.tensor), rows);
  }

  if (!output.top.empty()) {
    const size_t count = output.top.size() / rows;
    const std::string tops = join(std::span(output.top).subspan(row * count, count), ",", json_top);
    return count == 1 ? fmt::format(R"("top":{})", tops) : fmt::format(R"("top":[{}])", tops);
  }

  const size_t count = output.tensor.size() / rows;
  const std::string keys =
      output.keys ? fmt::format(R"("keys":[{}],)", json_values(output.keys, 0, output.keys.size()))
                  : "";
  return fmt::format(R"("shape":{},{}"values":[{}])", to_string(shape), keys,
                     json_values(widened(output.tensor), row * count, count));
}

}  // namespace

std::string json_string(std::string_view text) {
  constexpr uint32_t kFirstStrayByte = 0xdc00;

  std::string json = "\"";
  while (!text.empty()) {
    const std::string_view before = text;
    const std::optional<char32_t> character = take_character(text);

    if (!character) {
      json += fmt::format("\\u{:04x}", kFirstStrayByte + static_cast<uint8_t>(before.front()));
    } else if (character == '\n') {
      json += "\\n";
    } else if (is_control(*character)) {
      json += fmt::format("\\u{:04x}", static_cast<uint32_t>(*character));
    } else {
      json += character == '"' || character == '\\' ? "\\" : "";
      json += before.substr(0, before.size() - text.size());
    }
  }
  return json + '"';
}

std::string json_line_start(const std::string& image) {
  return fmt::format(R"({{"image":{},)", json_string(image));
}

std::string json_lines(const RunResult& result, const std::string& output) {
  std::vector<std::string> lines;
  for (const OutputResult& each : result.outputs) {
    const Shape& shape = each.tensor.shape();
    const size_t own_rows = shape.size() > 1 ? shape.front() : 1;
    const size_t rows = result.images.empty() ? own_rows : result.images.size();

    for (size_t row = 0; each.name == output && row < rows; ++row) {
      const std::string start = result.images.empty() ? "{" : json_line_start(result.images[row]);
      lines.push_back(start + json_row(each, row, rows) + "}\n");
    }
  }

  for (auto image = result.skipped.rbegin(); image != result.skipped.rend(); ++image) {
    lines.insert(
        lines.begin() + static_cast<ptrdiff_t>(image->position),
        json_line_start(image->path) + R"("error":)" + json_string(image->problem) + "}\n");
  }
  return join(lines, "");
}

}  // namespace mini_infer::cli
