#include "plugin_packs/cuda_backend/survey.h"

#include <cublas_v2.h>
#include <cudnn_graph.h>
#include <cufft.h>

#include <cstdlib>

#include "kernels/cuda/compiler/nvrtc_library.h"
#include "kernels/cuda/error.h"
#include "mini_infer/sdk/error.h"

namespace mini_infer::cuda_backend {
namespace {

using cuda::LateLibrary;
using sdk::concat;

std::string found(const std::string& version, const std::filesystem::path& file) {
  return concat(version, ", ", std::filesystem::weakly_canonical(file).string());
}

// cuBLAS, cuDNN and cuFFT each have such a function, but their types of result differ.
template <class GetProperty>
std::string found_library(const char* name, int major_version, const char* get_property) {
  const LateLibrary library(name, major_version);
  const auto read = [&](libraryPropertyType property) {
    int value = 0;
    library.function<GetProperty>(get_property)(property, &value);
    return value;
  };
  return found(concat(read(MAJOR_VERSION), ".", read(MINOR_VERSION), ".", read(PATCH_LEVEL)),
               library.path());
}

std::string driver() {
  int version = 0;
  if (cudaDriverGetVersion(&version) != cudaSuccess || version == 0) {
    throw cuda::Error("no libcuda.so.1 could be loaded");
  }
  return found("for CUDA " + cuda_version_text(version), LateLibrary("cuda", 1).path());
}

std::string runtime() {
  int version = 0;
  cuda::check(cudaRuntimeGetVersion(&version), "cudaRuntimeGetVersion");
  return found(cuda_version_text(version), LateLibrary("cudart", CUDART_VERSION / 1000).path());
}

std::string cublas() {
  return found_library<decltype(cublasGetProperty)>("cublas", CUBLAS_VER_MAJOR,
                                                    "cublasGetProperty");
}

std::string cudnn() {
  return found_library<decltype(cudnnGetProperty)>("cudnn", CUDNN_MAJOR, "cudnnGetProperty");
}

std::string nvrtc() {
  const cuda::NvrtcLibrary library;
  return found(library.version(), library.get().path());
}

std::string cufft() {
  return found_library<decltype(cufftGetProperty)>("cufft", CUFFT_VER_MAJOR, "cufftGetProperty");
}

std::string line(const char* name, const char* needed_by, std::string (&find)()) {
  try {
    return concat("\n", name, ": ", find());
  } catch (const cuda::Error& error) {
    return concat("\n", name, ": missing, for ", needed_by, ": ", error.what());
  }
}

}  // namespace

std::string cuda_version_text(int version) {
  return concat(version / 1000, ".", version % 1000 / 10);
}

std::string survey_if_asked() {
  const char* asked = std::getenv("MINI_INFER_SURVEY");
  if (asked == nullptr || std::string_view(asked) != "1") {
    return "";
  }
  return concat(line("driver", "every model", driver), line("runtime", "every model", runtime),
                line("cuBLAS", "every model", cublas), line("cuDNN", "convolutions", cudnn),
                line("NVRTC", "fused elementwise work", nvrtc),
                line("cuFFT", "DFT and STFT", cufft));
}

}  // namespace mini_infer::cuda_backend
