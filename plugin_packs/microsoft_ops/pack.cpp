// The operators that ONNX Runtime's optimiser and quantisers write. Each is translated into
// standard ones before anything fuses, so that such a file gets the plan of the plain export, on
// any device.
#include "plugin_packs/common/stock_pack.h"

STOCK_PACK("cpu", "onnx_ops");
