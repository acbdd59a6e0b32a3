// The schema of each standard operator, once for all devices, and the rewrites that need no device.
#include "plugin_packs/common/stock_pack.h"

STOCK_PACK("cpu", "");
