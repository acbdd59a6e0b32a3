#include "kernels/cuda/products/cudnn_convolution.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/cuda/elementwise.h"
#include "kernels/cuda/products/own_kernels.h"

namespace mini_infer::cuda {
namespace {

using Fusion = CudnnEngines::Fusion;
using Numbers = std::vector<int64_t>;

constexpr int64_t kMostWorkspaceBytes = int64_t{256} << 20;
constexpr int64_t kMostConfigs = 48;

enum TensorId : int64_t { kX = 1, kWeights, kY, kBias, kResidual, kFirstVirtual };

cudnnDataType_t cudnn_type(Type type) {
  if (type == Type::kFloat16) {
    return CUDNN_DATA_HALF;
  }
  return type == Type::kBFloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
}

// The precompiled engines fuse just this: a bias, a residual if any, and ReLU or nothing.
bool can_fuse(const Convolution& convolution) {
  const Activation::Kind kind = convolution.activation.kind;
  return convolution.has_bias && (kind == Activation::kNone || kind == Activation::kRelu);
}

// cuDNN 9.19 loads groups of four filters in pairs, and reads past the last of an odd number.
bool would_read_past_weights(const Convolution& convolution) {
  const int64_t groups = convolution.groups;
  return groups > 1 && groups % 2 == 1 && convolution.output_channels == 4 * groups;
}

class GraphBuilder {
 public:
  explicit GraphBuilder(const Convolution& convolution) : convolution_(convolution) {}

  std::vector<CudnnDescriptor> operations(Fusion fusion) {
    if (fusion == Fusion::kSeparate) {
      return {convolve(output(kY))};
    }
    const bool has_relu = convolution_.activation.kind == Activation::kRelu;
    CudnnDescriptor value = output(kFirstVirtual);
    std::vector<CudnnDescriptor> operations = {convolve(value)};
    if (convolution_.has_residual) {
      const CudnnDescriptor sum = output(kFirstVirtual + 1);
      operations.push_back(add(value, output(kResidual), sum));
      value = sum;
    }
    const CudnnDescriptor biased = output(kFirstVirtual + 2);
    operations.push_back(add(value, bias(), biased));
    operations.push_back(pointwise(has_relu ? CUDNN_POINTWISE_RELU_FWD : CUDNN_POINTWISE_IDENTITY,
                                   biased, output(kY))
                             .finalize());
    return operations;
  }

 private:
  // A number for each spatial axis.
  Numbers along_axes(int WindowAxis::* member) const {
    Numbers numbers = {convolution_.height.*member, convolution_.width.*member};
    if (convolution_.is_volume()) {
      numbers.insert(numbers.begin(), convolution_.depth.*member);
    }
    return numbers;
  }

  CudnnDescriptor tensor(int64_t id, int64_t count, int64_t channels, Numbers sizes) const {
    Numbers strides = dense_strides(sizes);
    for (int64_t& stride : strides) {
      stride *= channels;
    }
    strides.insert(strides.begin(), {element_count(sizes) * channels, 1});
    sizes.insert(sizes.begin(), {count, channels});

    const bool is_virtual = id >= kFirstVirtual;
    return CudnnDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE,
             is_virtual ? CUDNN_DATA_FLOAT : cudnn_type(convolution_.type))
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
        .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, int64_t{kVectorBytes})
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, is_virtual)
        .finalize();
  }

  int64_t spatial_axes() const { return convolution_.is_volume() ? 3 : 2; }

  CudnnDescriptor bias() const {
    return tensor(kBias, 1, convolution_.output_channels, Numbers(spatial_axes(), 1));
  }

  CudnnDescriptor output(int64_t id) const {
    return tensor(id, convolution_.batch, convolution_.output_channels,
                  along_axes(&WindowAxis::output));
  }

  CudnnDescriptor convolve(const CudnnDescriptor& result) const {
    const CudnnDescriptor window =
        CudnnDescriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
            .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
            .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
            .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, spatial_axes())
            .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, along_axes(&WindowAxis::pad_begin))
            .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, along_axes(&WindowAxis::pad_end))
            .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, along_axes(&WindowAxis::dilation))
            .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, along_axes(&WindowAxis::stride))
            .finalize();
    return CudnnDescriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
             tensor(kX, convolution_.batch, convolution_.input_channels,
                    along_axes(&WindowAxis::input)))
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
             tensor(kWeights, convolution_.output_channels,
                    convolution_.input_channels / convolution_.groups,
                    along_axes(&WindowAxis::size)))
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, result)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 1.0F)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 0.0F)
        .finalize();
  }

  static CudnnDescriptor pointwise(cudnnPointwiseMode_t mode, const CudnnDescriptor& x,
                                   const CudnnDescriptor& result) {
    return CudnnDescriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
             CudnnDescriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                 .set(CUDNN_ATTR_POINTWISE_MODE, mode)
                 .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT)
                 .finalize())
        .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result);
  }

  static CudnnDescriptor add(const CudnnDescriptor& a, const CudnnDescriptor& b,
                             const CudnnDescriptor& result) {
    return pointwise(CUDNN_POINTWISE_ADD, a, result)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, b)
        .finalize();
  }

  const Convolution& convolution_;
};

// Only the dense engines on tensor cores pass a NaN through their ReLU. The others make it 0.
bool hides_nan(const Convolution& convolution, Fusion fusion, bool uses_tensor_cores) {
  return fusion == Fusion::kFused && convolution.activation.kind == Activation::kRelu &&
         (!uses_tensor_cores || convolution.groups > 1);
}

// Groups may share a tensor core's tile, with weights of 0 between them. Those make a NaN of a NaN
// or an infinity in the next group.
bool may_spread_nan(const Convolution& convolution) {
  return convolution.groups > 1 && (convolution.type != Type::kFloat32 || convolution.allow_tf32);
}

bool is_acceptable(const CudnnDescriptor& engine, const Convolution& convolution, Fusion fusion) {
  const auto numerics = engine.read<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                                 CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  const auto has = [&](cudnnBackendNumericalNote_t note) {
    return std::ranges::count(numerics, note) > 0;
  };

  // FFT and Winograd mix a tile's pixels, so a NaN or a huge value spoils windows that miss it.
  constexpr std::array kUnwanted = {CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
                                    CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
                                    CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC,
                                    CUDNN_NUMERICAL_NOTE_FFT,
                                    CUDNN_NUMERICAL_NOTE_WINOGRAD,
                                    CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4,
                                    CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6,
                                    CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13};
  const bool exact_fp32 = convolution.type == Type::kFloat32 && !convolution.allow_tf32;
  const bool uses_tensor_cores = has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  if (std::ranges::any_of(kUnwanted, has) || (uses_tensor_cores && exact_fp32) ||
      hides_nan(convolution, fusion, uses_tensor_cores)) {
    return false;
  }

  const auto notes = engine.read<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                             CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  return std::count(notes.begin(), notes.end(), CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

// The engine's number and its knobs, which cuDNN reports in no fixed order.
std::string describe(const CudnnDescriptor& engine, const CudnnDescriptor& config) {
  std::vector<std::pair<int, int64_t>> knobs;
  for (const CudnnDescriptor& knob :
       config.read_descriptors(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                               CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, CUDNN_KNOB_TYPE_COUNTS)) {
    knobs.emplace_back(knob.read<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE).at(0),
                       knob.read<int64_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE).at(0));
  }
  std::sort(knobs.begin(), knobs.end());
  std::string text = std::to_string(engine.read<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX).at(0));
  for (const auto& [knob, value] : knobs) {
    text += "_k" + std::to_string(knob) + "=" + std::to_string(value);
  }
  return text;
}

class CudnnPlan : public ConvolutionPlan {
 public:
  CudnnPlan(const Convolution& convolution, Fusion fusion, cudnnHandle_t cudnn,
            CudnnDescriptor plan)
      : convolution_(convolution), fusion_(fusion), cudnn_(cudnn), plan_(std::move(plan)) {}

  size_t workspace_bytes() const override {
    return plan_.read<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE).at(0);
  }

  bool may_overwrite_residual() const override {
    return fusion_ == Fusion::kFused && !may_spread_nan(convolution_);
  }

  void run(const ConvolutionBuffers& buffers, cudaStream_t stream) const override {
    Numbers ids;
    std::vector<void*> pointers;
    const auto bind = [&](TensorId id, const void* pointer) {
      if (pointer != nullptr) {
        ids.push_back(id);
        pointers.push_back(const_cast<void*>(pointer));
      }
    };
    bind(kX, buffers.x);
    bind(kWeights, buffers.weights);
    bind(kY, buffers.y);
    if (fusion_ == Fusion::kFused) {
      bind(kBias, buffers.bias);
      bind(kResidual, buffers.residual);
    }
    const CudnnDescriptor arguments = CudnnDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
                                          .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
                                          .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, pointers)
                                          .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, buffers.workspace)
                                          .finalize();
    check(libcudnn().cudnnBackendExecute(cudnn_, plan_.get(), arguments.get()),
          "cuDNN's convolution");

    const bool has_epilogue = convolution_.has_bias || convolution_.has_residual ||
                              convolution_.activation.kind != Activation::kNone;
    if (fusion_ == Fusion::kSeparate && has_epilogue) {
      const int64_t channels = convolution_.output_channels;
      bias_activation(convolution_.activation, convolution_.type,
                      convolution_.output_pixels() * channels, channels, buffers.y, buffers.bias,
                      buffers.residual, buffers.y, stream);
    }
    if (may_spread_nan(convolution_)) {
      recompute_nans(convolution_, buffers, stream);
    }
  }

 private:
  Convolution convolution_;
  Fusion fusion_;
  cudnnHandle_t cudnn_;
  CudnnDescriptor plan_;
};

}  // namespace

CudnnEngines::CudnnEngines(const Convolution& convolution, Fusion fusion, cudnnHandle_t cudnn)
    : convolution_(convolution), fusion_(fusion), cudnn_(cudnn) {
  const bool is_empty = convolution.input_pixels() * convolution.input_channels == 0 ||
                        convolution.output_pixels() * convolution.output_channels == 0;
  if (is_empty || convolution.is_depthwise() || convolution.input_is_planar ||
      would_read_past_weights(convolution) ||
      (fusion == Fusion::kFused && !can_fuse(convolution))) {
    return;
  }
  CudnnDescriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, GraphBuilder(convolution).operations(fusion))
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, cudnn);
  if (!graph.try_finalize()) {
    return;
  }
  collect(graph, CUDNN_HEUR_MODE_A);
  if (configs_.empty() && fusion == Fusion::kSeparate) {
    collect(graph, CUDNN_HEUR_MODE_FALLBACK);
  }
}

std::string CudnnEngines::prefix(Fusion fusion) {
  return fusion == Fusion::kFused ? "cudnn_fused_" : "cudnn_plain_";
}

void CudnnEngines::collect(const CudnnDescriptor& graph, cudnnBackendHeurMode_t mode) {
  CudnnDescriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
  if (!heuristics.try_finalize()) {
    return;
  }
  for (const CudnnDescriptor& config : heuristics.read_descriptors(
           CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostConfigs)) {
    const CudnnDescriptor engine =
        config.read_descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR).at(0);
    if (is_acceptable(engine, convolution_, fusion_)) {
      configs_.push_back(config);
      names_.push_back(prefix(fusion_) + describe(engine, config));
    }
  }
}

std::unique_ptr<ConvolutionPlan> CudnnEngines::plan(size_t index) const {
  CudnnDescriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configs_.at(index))
      .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, cudnn_);
  if (!plan.try_finalize() ||
      plan.read<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE).at(0) > kMostWorkspaceBytes) {
    return nullptr;
  }
  return std::make_unique<CudnnPlan>(convolution_, fusion_, cudnn_, std::move(plan));
}

}  // namespace mini_infer::cuda
