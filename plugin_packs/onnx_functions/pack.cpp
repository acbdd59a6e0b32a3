// The standard operators that can be spelled out in simpler ones. Where no pack has a kernel for
// one, it is replaced by those, and so runs on every device and on their tuned paths.
#include "plugin_packs/common/stock_pack.h"

STOCK_PACK("cpu", "onnx_ops");
