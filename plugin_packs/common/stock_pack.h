// How our own packs register.
#pragma once

#include "mini_infer/sdk.h"

namespace mini_infer {

// Registers one class for several operators of the default domain.
template <class Plugin>
bool add_plugins(std::initializer_list<const char*> op_types,
                 const std::vector<sdk::DataType>& accepted = {}) {
  for (const char* op_type : op_types) {
    sdk::add_plugin<Plugin>("", op_type).accepts(accepted);
  }
  return true;
}

}  // namespace mini_infer

// One of our packs: it has the project's version, and gives way to anyone else's.
#define STOCK_PACK(device, needs) \
  MINI_INFER_RANKED_PACK(MINI_INFER_VERSION, device, needs, MI_RANK_STOCK)
