// The plugins that detection models bring from TensorRT, mmdeploy and MMCV. One that a standard
// operator can compute is translated into that.
#include "plugin_packs/common/stock_pack.h"

STOCK_PACK("cpu", "onnx_ops");
