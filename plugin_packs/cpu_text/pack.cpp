// The operators that read or write text.
#include "plugin_packs/common/stock_pack.h"

STOCK_PACK("cpu", "onnx_ops,cpu_basic");
