// How a config spells its choices, in the order of the enumerators.
#pragma once

#include <array>

namespace mini_infer::words {

inline constexpr std::array kPrecisions = {"fp32", "tf32", "fp16", "bf16"};
inline constexpr std::array kTasks = {"classify", "detect", "embed", "rerank", "generate"};
inline constexpr std::array kPoolings = {"mean", "cls", "last"};
inline constexpr std::array kDetectors = {"yolo",   "yolov5", "rows",      "detr",
                                          "rtdetr", "boxes",  "tensorflow"};

inline constexpr std::array kFits = {"crop", "letterbox", "stretch"};
inline constexpr std::array kInterpolations = {"bilinear", "bicubic"};
inline constexpr std::array kChannelOrders = {"rgb", "bgr"};
inline constexpr std::array kLayouts = {"nchw", "nhwc"};

}  // namespace mini_infer::words
