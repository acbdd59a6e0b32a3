// Everything that a program needs to run a model. Packs include sdk.h instead.
#pragma once

#include "mini_infer/backends/backend.h"
#include "mini_infer/config/ranking.h"
#include "mini_infer/config/run_config.h"
#include "mini_infer/core/log.h"
#include "mini_infer/importers/image.h"
#include "mini_infer/importers/onnx_parser.h"
#include "mini_infer/importers/tensor_file.h"
#include "mini_infer/plan_file.h"
#include "mini_infer/registry/plugin_registry.h"
#include "mini_infer/runtime/execution_context.h"
#include "mini_infer/runtime/inference_plan.h"
