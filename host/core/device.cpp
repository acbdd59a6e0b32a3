#include "mini_infer/core/device.h"

#include <cctype>
#include <charconv>

#include "host/core/error.h"

namespace mini_infer {

Result<Device> Device::parse(std::string_view text) {
  const size_t colon = text.find(':');

  Device device{.type = std::string(text.substr(0, colon))};
  for (char& letter : device.type) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }

  bool valid = !device.type.empty();
  if (colon != std::string_view::npos) {
    const char* end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data() + colon + 1, end, device.id);
    valid = valid && parsed.ec == std::errc() && parsed.ptr == end && device.id >= 0;
  }

  if (!valid) {
    return Status(StatusCode::kInvalidArgument,
                  fmt::format("'{}' is no device: write a type, or TYPE:NUMBER", text));
  }
  return device;
}

std::string Device::to_string() const {
  return is_cpu() ? type : fmt::format("{}:{}", type, id);
}

}  // namespace mini_infer
