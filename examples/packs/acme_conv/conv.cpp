// Takes over Conv for plain two-dimensional convolutions, and leaves the rest to the next pack.
// It also defines acme::BakedConv, whose weights are a field.
#include "kernel.h"
#include "mini_infer/sdk.h"

MINI_INFER_PACK("1.0.0", "cpu", "onnx_ops");

namespace acme {
namespace {

using namespace mini_infer::sdk;

using Integers = std::vector<int64_t>;

constexpr int kWeights = 1;
constexpr int kBias = 2;
constexpr const char* kOnePixel = "one_pixel";
constexpr const char* kFourPixels = "four_pixels";

struct WindowParam {
  Integers strides = {1, 1};
  Integers pads = {0, 0, 0, 0};

  void fields(Fields& field) {
    field("strides", strides);
    field("pads", pads);
  }

  bool is_two_dimensional() const { return strides.size() == 2 && pads.size() == 4; }
};

// All that the two operators share. They differ in where the weights come from.
template <class Derived, class Param>
class BlockedConv : public CPUPlugin<Derived, Param> {
 public:
  static void formats(Formats& formats) { formats.add(kBlocked).packed(kWeights).packed(kBias); }

  static std::vector<std::string> tactics(const Call& /*call*/) { return {kOnePixel, kFourPixels}; }

  // The workspace holds the padded input.
  Geometry configure(const Setup& setup) const {
    const Tensor x = setup.input(0);
    const auto axis = [&](int i) {
      const WindowParam& param = this->param();
      return Axis{x.dim(2 + i),  setup.output().dim(2 + i), kernel_[i], param.strides[i],
                  param.pads[i], param.pads[2 + i]};
    };

    const Geometry geometry{x.dim(1), axis(0), axis(1)};
    setup.reserve_workspace(planes_of(x) * geometry.padded_plane() * sizeof(float));
    return geometry;
  }

  void enqueue(const Call& call, const Geometry& geometry) const {
    const Tensor x = call.input(0);
    const OutputTensor y = call.output();
    auto* padded = call.workspace<float>();

    call.parallel_for(planes_of(x), [&](int64_t plane, int /*worker*/) {
      pad_plane(geometry, x.data<float>() + plane * x.size(2, 4) * kBlock,
                padded + plane * geometry.padded_plane());
    });

    const auto kernel = call.tactic() == kOnePixel ? convolve<1> : convolve<4>;
    call.parallel_for(planes_of(y), [&](int64_t plane, int /*worker*/) {
      const int64_t image = plane / blocks_of(y.dim(1));
      const int64_t block = plane % blocks_of(y.dim(1));
      kernel(geometry, padded + image * blocks_of(x.dim(1)) * geometry.padded_plane(),
             filters_ + block * geometry.filter_size(), bias_ + block * kBlock,
             y.data<float>() + plane * y.size(2, 4) * kBlock);
    });
  }

 protected:
  // `source` is the input that the weights are, so that nodes which share them share one copy.
  void pack(const Setup& setup, int source, const Tensor& weights) {
    const int64_t filters = weights.dim(0);
    const int64_t padded_filters = blocks_of(filters) * kBlock;
    const int64_t size = weights.size(1, 4);
    kernel_ = {weights.dim(2), weights.dim(3)};

    filters_ = setup.pack<float>(source, "filters", padded_filters * size, [&](float* packed) {
      pack_filters(weights.to_vector<float>().data(), filters, size, packed);
    });
    bias_ = setup.pack<float>(MI_WHOLE_NODE, "bias", padded_filters, [&](float* packed) {
      const std::vector<float> bias = setup.has_input(kBias)
                                          ? setup.original(kBias).to_vector<float>()
                                          : std::vector<float>(filters);
      pack_filters(bias.data(), filters, 1, packed);
    });
  }

 private:
  static int64_t planes_of(const Tensor& image) { return image.dim(0) * blocks_of(image.dim(1)); }

  Integers kernel_;
  const float* filters_ = nullptr;
  const float* bias_ = nullptr;
};

struct ConvParam : WindowParam {
  std::string auto_pad;
  int64_t group = 1;
  Integers dilations = {1, 1};

  void fields(Fields& field) {
    WindowParam::fields(field);
    field("auto_pad", auto_pad);
    field("group", group);
    field("dilations", dilations);
  }
};

// onnx_ops has Conv's schema, so there is no shape rule to write.
struct Conv : BlockedConv<Conv, ConvParam> {
  bool accept(Node node) const {
    const Value bias = node.input(kBias);
    return node.input(0).rank() == 4 && node.input(kWeights).is_constant() &&
           (!bias || bias.is_constant()) && param().is_two_dimensional() && param().group == 1 &&
           param().auto_pad == "NOTSET" && param().dilations == Integers{1, 1};
  }

  void initialize(const Setup& setup) { pack(setup, kWeights, setup.original(kWeights)); }
};

REGISTER_PLUGIN(Conv, "", "Conv");

struct BakedConvParam : WindowParam {
  TensorField weights;

  void fields(Fields& field) {
    WindowParam::fields(field);
    field.required("weights", weights);
  }
};

struct BakedConv : BlockedConv<BakedConv, BakedConvParam> {
  static void infer_output_shapes(ShapeContext& node, const Param& param) {
    const Value x = node.input(0);
    const Tensor weights = param.weights.tensor();
    node.require(x.rank() == 4 && weights.rank() == 4, "the input and weights must have rank 4");
    node.require(param.is_two_dimensional(), "strides needs 2 entries, and pads 4");
    node.require(x.dim(1) == weights.dim(1), "the weights expect other channels");

    Shape shape = {x.dim(0), weights.dim(0)};
    for (const int i : {0, 1}) {
      node.require(param.strides[i] > 0 && param.pads[i] >= 0 && param.pads[2 + i] >= 0,
                   "strides must be positive, and pads not negative");
      const Dim travel = x.dim(2 + i) + param.pads[i] + param.pads[2 + i] - weights.dim(2 + i);
      node.require(travel >= 0, "the padded image is smaller than the kernel");
      shape.push_back(travel / param.strides[i] + 1);
    }
    node.set_output(0, x.dtype(), shape);
  }

  void initialize(const Setup& setup) { pack(setup, MI_WHOLE_NODE, param().weights.tensor()); }
};

REGISTER_PLUGIN(BakedConv, "acme", "BakedConv");

}  // namespace
}  // namespace acme
