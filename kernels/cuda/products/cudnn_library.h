#pragma once

#include <cudnn_graph.h>

#include "kernels/cuda/late_library.h"

namespace mini_infer::cuda {

struct CudnnLibrary {
  LateLibrary library{"cudnn", CUDNN_MAJOR};
  MINI_INFER_LATE_FUNCTION(library, cudnnBackendCreateDescriptor);
  MINI_INFER_LATE_FUNCTION(library, cudnnBackendDestroyDescriptor);
  MINI_INFER_LATE_FUNCTION(library, cudnnBackendExecute);
  MINI_INFER_LATE_FUNCTION(library, cudnnBackendFinalize);
  MINI_INFER_LATE_FUNCTION(library, cudnnBackendGetAttribute);
  MINI_INFER_LATE_FUNCTION(library, cudnnBackendSetAttribute);
  MINI_INFER_LATE_FUNCTION(library, cudnnCreate);
  MINI_INFER_LATE_FUNCTION(library, cudnnDestroy);
  MINI_INFER_LATE_FUNCTION(library, cudnnGetErrorString);
  MINI_INFER_LATE_FUNCTION(library, cudnnGetLastErrorString);
  MINI_INFER_LATE_FUNCTION(library, cudnnSetStream);
};

// The first call loads it.
inline const CudnnLibrary& libcudnn() {
  static const CudnnLibrary functions;
  return functions;
}

}  // namespace mini_infer::cuda
