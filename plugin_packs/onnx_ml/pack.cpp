// The domain ai.onnx.ml, which scikit-learn, LightGBM and XGBoost are converted to. Where ONNX
// leaves a result open, it is ONNX Runtime's.
#include "plugin_packs/common/stock_pack.h"

STOCK_PACK("cpu", "onnx_ops,cpu_basic");
