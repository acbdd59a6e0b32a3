// The core alone, for a program that makes its own graphs and links MiniInfer::core.
#pragma once

#include "mini_infer/backends/backend.h"
#include "mini_infer/core/log.h"
#include "mini_infer/graph/graph.h"
#include "mini_infer/registry/plugin_registry.h"
#include "mini_infer/runtime/execution_context.h"
#include "mini_infer/runtime/inference_plan.h"
#include "mini_infer/runtime/state.h"
