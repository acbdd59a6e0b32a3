// The operators that most models need beside convolutions and products, and the converters between
// layouts and types.
#include "plugin_packs/common/stock_pack.h"

STOCK_PACK("cpu", "onnx_ops");
