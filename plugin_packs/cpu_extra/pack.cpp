// The standard operators that fewer models need.
#include "plugin_packs/common/stock_pack.h"

STOCK_PACK("cpu", "onnx_ops,cpu_basic");
