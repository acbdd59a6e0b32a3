#pragma once

#include "mini_infer/abi/ext/containers.h"

namespace mini_infer {

extern const mi_containers_api kContainersApi;

}  // namespace mini_infer
