#pragma once

#include "mini_infer/sdk.h"

// One of our packs: it has the project's version, and gives way to anyone else's.
#define STOCK_PACK(device, needs) \
  MINI_INFER_RANKED_PACK(MINI_INFER_VERSION, device, needs, MI_RANK_STOCK)
