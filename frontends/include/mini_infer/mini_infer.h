// Everything that a program needs to run a model. Packs include sdk.h instead.
#pragma once

#include "mini_infer/batcher.h"
#include "mini_infer/config/detection.h"
#include "mini_infer/config/ranking.h"
#include "mini_infer/config/run_config.h"
#include "mini_infer/core.h"
#include "mini_infer/generator.h"
#include "mini_infer/importers/image.h"
#include "mini_infer/importers/onnx_parser.h"
#include "mini_infer/importers/tensor_file.h"
#include "mini_infer/plan_file.h"
#include "mini_infer/session.h"
