// The C++ SDK for packs: header-only, C++17, and nothing but a layer over abi.h.
// CUDA plugins also include sdk/cuda.h.
#pragma once

#include "mini_infer/sdk/backend.h"
#include "mini_infer/sdk/layout.h"
#include "mini_infer/sdk/pack.h"
#include "mini_infer/sdk/plugin_base.h"
#include "mini_infer/sdk/plugin_creator.h"
#include "mini_infer/sdk/rewrite.h"
#include "mini_infer/sdk/schema.h"
