// Everything that a program needs to run a model. Packs include sdk.h instead.
#pragma once

#include "mini_infer/backends/backend.h"
#include "mini_infer/core/log.h"
#include "mini_infer/registry/plugin_registry.h"
#include "mini_infer/runtime/execution_context.h"
#include "mini_infer/runtime/inference_plan.h"
