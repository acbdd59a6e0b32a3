#include "kernels/cuda/products/cublas_matmul.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>

#include "kernels/cuda/elementwise.h"

namespace mini_infer::cuda {
namespace {

constexpr uint64_t kMostWorkspaceBytes = uint64_t{32} << 20;
constexpr int kMostAlgorithms = 8;
constexpr std::string_view kNamePrefix = "cublas_";

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

cudaDataType_t cublas_type(Type type) {
  if (type == Type::kFloat16) {
    return CUDA_R_16F;
  }
  return type == Type::kBFloat16 ? CUDA_R_16BF : CUDA_R_32F;
}

// What cuBLASLt does after the product. A kernel of ours does the rest.
struct Epilogue {
  bool adds_bias = false;
  bool activates = false;
  cublasLtEpilogue_t code = CUBLASLT_EPILOGUE_DEFAULT;
};

// Never its ReLU, which in some algorithms turns a NaN into 0.
Epilogue widest_epilogue(const Matmul& matmul) {
  const bool bias = matmul.has_bias;
  const Activation::Kind kind = matmul.activation.kind;

  // cuBLASLt's GELU is the tanh formula, less than 5e-4 from the exact one. That is the rounding
  // error of a 16-bit float, but too much for fp32.
  if ((kind == Activation::kGelu || kind == Activation::kGeluTanh) &&
      is_16_bit_float(matmul.type)) {
    return {bias, true, bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU};
  }
  return {bias, false, bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT};
}

template <typename T>
std::string config_value(const cublasLtMatmulAlgo_t& algorithm,
                         cublasLtMatmulAlgoConfigAttributes_t attribute) {
  T value = 0;
  size_t written = 0;
  check(
      cublasLtMatmulAlgoConfigGetAttribute(&algorithm, attribute, &value, sizeof(value), &written),
      "cublasLtMatmulAlgoConfigGetAttribute");
  return std::to_string(value);
}

std::string name_of(const cublasLtMatmulAlgo_t& algorithm) {
  return std::string(kNamePrefix) + config_value<int32_t>(algorithm, CUBLASLT_ALGO_CONFIG_ID) +
         "_tile" + config_value<uint32_t>(algorithm, CUBLASLT_ALGO_CONFIG_TILE_ID) + "_stages" +
         config_value<uint32_t>(algorithm, CUBLASLT_ALGO_CONFIG_STAGES_ID) + "_split" +
         config_value<int32_t>(algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM) + "_swizzle" +
         config_value<uint32_t>(algorithm, CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING) + "_option" +
         config_value<uint32_t>(algorithm, CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION) + "_cluster" +
         config_value<uint16_t>(algorithm, CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID);
}

// The algorithms that have been chosen by name. Asking the heuristics takes as long as a small
// model's whole run, so a product that differs from an earlier one only in its rows looks here.
class ChosenAlgorithms {
 public:
  struct Entry {
    Matmul any_rows;
    Epilogue epilogue;
    cublasLtMatmulAlgo_t algorithm;
  };

  static std::optional<Entry> find(const Matmul& matmul, std::string_view name) {
    const std::scoped_lock lock(mutex_);
    const auto [first, last] = entries_.equal_range(name);
    const auto found = std::find_if(
        first, last, [&](const auto& each) { return each.second.any_rows == any_rows(matmul); });
    return found != last ? std::optional(found->second) : std::nullopt;
  }

  static void add(const Matmul& matmul, std::string_view name, const Epilogue& epilogue,
                  const cublasLtMatmulAlgo_t& algorithm) {
    constexpr size_t kMostEntries = 4096;

    // Otherwise the rows also decide how the matrices are aligned.
    if (matmul.batch == 1 && !matmul.transpose_a && !find(matmul, name)) {
      const std::scoped_lock lock(mutex_);
      if (entries_.size() == kMostEntries) {
        entries_.clear();
      }
      entries_.emplace(name, Entry{any_rows(matmul), epilogue, algorithm});
    }
  }

 private:
  static Matmul any_rows(Matmul matmul) {
    matmul.rows = 0;
    return matmul;
  }

  static inline std::mutex mutex_;
  static inline std::multimap<std::string, Entry, std::less<>> entries_;
};

// cuBLAS is column-major, so it is asked for transpose(y) = transpose(b) * transpose(a).
class CublasPlan : public MatmulPlan {
 public:
  CublasPlan(const Matmul& matmul, std::string_view name, cublasLtHandle_t cublas)
      : matmul_(matmul),
        cublas_(cublas),
        epilogue_(widest_epilogue(matmul)),
        a_(layout(matmul.rows, matmul.depth, matmul.transpose_a, matmul.a_batch_stride)),
        b_(layout(matmul.depth, matmul.columns, matmul.transpose_b, matmul.b_batch_stride)),
        y_(layout(matmul.rows, matmul.columns, false, matmul.rows * matmul.columns)) {
    if (take_as_chosen_before(name)) {
      return;
    }

    find_algorithms();
    if (algorithms_.empty()) {
      epilogue_ = {};
      find_algorithms();
    }
    if (algorithms_.empty()) {
      throw Error("cuBLASLt has no algorithm for a product of " + std::to_string(matmul.rows) +
                  "x" + std::to_string(matmul.depth) + " and " + std::to_string(matmul.depth) +
                  "x" + std::to_string(matmul.columns));
    }
    choose(name);
  }

  std::vector<std::string> names() const {
    std::vector<std::string> names;
    names.reserve(algorithms_.size());
    for (const cublasLtMatmulHeuristicResult_t& algorithm : algorithms_) {
      names.push_back(name_of(algorithm.algo));
    }
    return names;
  }

  size_t workspace_bytes() const override { return algorithms_[chosen_].workspaceSize; }

  void run(const MatmulBuffers& buffers, cudaStream_t stream) const override {
    const float beta = matmul_.has_residual ? matmul_.beta : 0;
    const void* addend = matmul_.has_residual ? buffers.residual : buffers.y;
    check(cublasLtMatmul(cublas_, describe(buffers.bias).get(), &matmul_.alpha, buffers.b, b_.get(),
                         buffers.a, a_.get(), &beta, addend, y_.get(), buffers.y, y_.get(),
                         &algorithms_[chosen_].algo, buffers.workspace, workspace_bytes(), stream),
          "cublasLtMatmul");

    const void* bias = epilogue_.adds_bias ? nullptr : buffers.bias;
    const Activation activation = epilogue_.activates ? Activation{} : matmul_.activation;
    if (bias != nullptr || activation.kind != Activation::kNone) {
      bias_activation(activation, matmul_.type, matmul_.batch * matmul_.rows * matmul_.columns,
                      matmul_.columns, buffers.y, bias, nullptr, buffers.y, stream);
    }
  }

 private:
  void choose(std::string_view name) {
    for (size_t index = 0; index < algorithms_.size() && !name.empty(); ++index) {
      if (name_of(algorithms_[index].algo) == name) {
        chosen_ = index;
        ChosenAlgorithms::add(matmul_, name, epilogue_, algorithms_[index].algo);
        return;
      }
    }
  }

  bool take_as_chosen_before(std::string_view name) {
    const std::optional<ChosenAlgorithms::Entry> known = ChosenAlgorithms::find(matmul_, name);
    if (!known || known->epilogue.code != epilogue_.code) {
      return false;
    }

    cublasLtMatmulHeuristicResult_t checked{};
    const cublasStatus_t status =
        cublasLtMatmulAlgoCheck(cublas_, describe(nullptr).get(), b_.get(), a_.get(), y_.get(),
                                y_.get(), &known->algorithm, &checked);
    if (status != CUBLAS_STATUS_SUCCESS || checked.workspaceSize > kMostWorkspaceBytes) {
      return false;
    }
    checked.algo = known->algorithm;
    algorithms_.push_back(checked);
    return true;
  }

  Owned<cublasLtMatrixLayout_t> layout(int64_t rows, int64_t columns, bool transposed,
                                       int64_t batch_stride) const {
    const int64_t inner = transposed ? rows : columns;
    const int64_t outer = transposed ? columns : rows;
    cublasLtMatrixLayout_t raw = nullptr;
    check(cublasLtMatrixLayoutCreate(&raw, cublas_type(matmul_.type), inner, outer, inner),
          "cublasLtMatrixLayoutCreate");
    Owned<cublasLtMatrixLayout_t> owned(raw, cublasLtMatrixLayoutDestroy);
    const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
      check(cublasLtMatrixLayoutSetAttribute(raw, attribute, &value, sizeof(value)),
            "cublasLtMatrixLayoutSetAttribute");
    };
    if (matmul_.batch > 1) {
      set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(matmul_.batch));
      set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, batch_stride);
    }
    return owned;
  }

  Owned<cublasLtMatmulDesc_t> describe(const void* bias) const {
    const bool tf32 = matmul_.type == Type::kFloat32 && matmul_.allow_tf32;
    cublasLtMatmulDesc_t raw = nullptr;
    check(cublasLtMatmulDescCreate(&raw, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                                   CUDA_R_32F),
          "cublasLtMatmulDescCreate");
    Owned<cublasLtMatmulDesc_t> owned(raw, cublasLtMatmulDescDestroy);
    const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
      check(cublasLtMatmulDescSetAttribute(raw, attribute, &value, sizeof(value)),
            "cublasLtMatmulDescSetAttribute");
    };
    set(CUBLASLT_MATMUL_DESC_TRANSA, matmul_.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, matmul_.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_.code);
    if (epilogue_.adds_bias && bias != nullptr) {
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    }
    return owned;
  }

  // Of every matrix in a batch.
  uint32_t alignment(int64_t batch_stride) const {
    uint32_t bytes = kVectorBytes;
    while (matmul_.batch > 1 && batch_stride * size_of(matmul_.type) % bytes != 0) {
      bytes /= 2;
    }
    return bytes;
  }

  void find_algorithms() {
    cublasLtMatmulPreference_t raw = nullptr;
    check(cublasLtMatmulPreferenceCreate(&raw), "cublasLtMatmulPreferenceCreate");
    const Owned<cublasLtMatmulPreference_t> preference(raw, cublasLtMatmulPreferenceDestroy);
    const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check(cublasLtMatmulPreferenceSetAttribute(raw, attribute, &value, sizeof(value)),
            "cublasLtMatmulPreferenceSetAttribute");
    };
    set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspaceBytes);
    // The other schemes add partial sums in 16 bits.
    set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
        uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(matmul_.b_batch_stride));
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(matmul_.a_batch_stride));
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(matmul_.rows * matmul_.columns));
    set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(matmul_.rows * matmul_.columns));

    algorithms_.resize(kMostAlgorithms);
    int found = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        cublas_, describe(nullptr).get(), b_.get(), a_.get(), y_.get(), y_.get(), raw,
        kMostAlgorithms, algorithms_.data(), &found);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) {
      check(status, "cublasLtMatmulAlgoGetHeuristic");
    }
    algorithms_.resize(found);
  }

  Matmul matmul_;
  cublasLtHandle_t cublas_;
  Epilogue epilogue_;
  Owned<cublasLtMatrixLayout_t> a_;
  Owned<cublasLtMatrixLayout_t> b_;
  Owned<cublasLtMatrixLayout_t> y_;
  std::vector<cublasLtMatmulHeuristicResult_t> algorithms_;
  size_t chosen_ = 0;
};

}  // namespace

std::vector<std::string> cublas_algorithms(const Matmul& matmul, cublasLtHandle_t cublas) {
  return CublasPlan(matmul, "", cublas).names();
}

bool is_cublas_algorithm(std::string_view name) {
  return name.starts_with(kNamePrefix);
}

std::unique_ptr<MatmulPlan> plan_cublas_matmul(const Matmul& matmul, std::string_view algorithm,
                                               cublasLtHandle_t cublas) {
  return std::make_unique<CublasPlan>(matmul, algorithm, cublas);
}

}  // namespace mini_infer::cuda
