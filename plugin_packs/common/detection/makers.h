// How TensorRT, mmdeploy and MMCV name their plugins.
#pragma once

#include <span>

#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::detection_ops {

using namespace onnx_ops;

using Domains = std::span<const char* const>;

// TensorRT finds a plugin by its name alone, so each exporter has chosen a domain of its own.
inline constexpr const char* kTensorRt[] = {"",       "TRT",       "trt", "trt.plugins",
                                            "nvidia", "com.nvidia"};
inline constexpr const char* kOpenMmLab[] = {"mmdeploy", "mmcv"};

// What TensorRT reads to find a plugin. Its versions differ only in their C++ interface.
struct PluginName {
  std::string plugin_version = "1";
  std::string plugin_namespace;

  void fields(Fields& field) {
    field("plugin_version", plugin_version);
    field("plugin_namespace", plugin_namespace);
  }
};

}  // namespace mini_infer::detection_ops
