// How this pack registers an operator: in each of its maker's domains, with an example.
#pragma once

#include <span>

#include "mini_infer/sdk/example.h"
#include "plugin_packs/common/cpu/glue.h"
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

struct Definition {
  Domains domains;
  const char* op_type;
  void (*add)(const char* domain, const char* op_type);
  void (*example)(Example& example, const Operator& op);
};

inline bool define(const Definition& definition) {
  for (const char* domain : definition.domains) {
    definition.add(domain, definition.op_type);

    const Operator op{domain, definition.op_type, *domain == '\0' ? Builder::kOpset : 1};
    add_example(op.type, [op, write = definition.example](Example& each) { write(each, op); });
  }
  return true;
}

// So that the parts fuse, and run wherever a pack has them.
inline void add_translation(const char* domain, const char* op_type, Decomposition translate) {
  add_decomposition(domain, op_type, translate).phase(MI_PHASE_TRANSLATE);
}

}  // namespace mini_infer::detection_ops

#define DEFINE_OPERATOR(...) MINI_INFER_ON_LOAD ::mini_infer::detection_ops::define({__VA_ARGS__})
