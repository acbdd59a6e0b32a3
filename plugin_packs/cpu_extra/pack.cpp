// The standard operators that fewer models need. Those that only the CPU has bring their schemas.
#include "plugin_packs/common/stock_pack.h"

STOCK_PACK("cpu", "onnx_ops,cpu_basic");
