// GridSample and AffineGrid. A grid's coordinates run from -1 to 1, and name the last axis first.
#include "plugin_packs/common/onnx/resize.h"
#include "plugin_packs/cpu_extra/samples.h"

namespace mini_infer::cpu_packs {
namespace {

struct GridSampleParam {
  std::string mode = "linear";
  std::string padding_mode = "zeros";
  bool align_corners = false;

  void fields(Fields& field) {
    field("mode", mode);
    field("padding_mode", padding_mode);
    field("align_corners", align_corners);
  }
};

class GridSample : public RealPlugin<GridSample, GridSampleParam> {
 public:
  static void infer_output_shapes(ShapeContext& node) {
    const Value x = node.input(0);
    const Value grid = node.input(1);
    require_type(node, 1, TypeClass::kFloat);
    require_rank(node, 0, 3, kUnbounded);
    require_rank(node, 1, x.rank());
    node.require(grid.dim(0) == x.dim(0), "the image and the grid differ in batch size");
    node.require(grid.dim(-1) == x.rank() - 2, "a point needs a coordinate for each spatial axis");
    node.require(product(x.shape(), 2, x.rank()) >= 1, "the image is empty");

    Shape shape = grid.shape();
    shape.pop_back();
    shape.insert(shape.begin() + 1, x.dim(1));
    node.set_output(0, x.dtype(), shape);
  }

  bool accept(Node node) {
    const std::string& mode = param().mode;
    mode_ = choice<ResizeMode>("mode", mode.starts_with("bi") ? mode.substr(2) : mode,
                               {"nearest", "linear", "cubic"});
    padding_ =
        choice<Padding>("padding_mode", param().padding_mode, {"zeros", "border", "reflection"});
    return node.input(0).dtype() == node.input(1).dtype();
  }

  template <class T>
  void enqueue(const Call& call) const {
    constexpr int64_t kPointsPerTask = 512;
    const Tensor x = call.input(0);
    const OutputTensor y = call.output();
    const Span<int64_t> dims = spatial_dims(x);
    const int64_t pixels = x.size(2, x.rank());
    const int64_t points = y.size(2, y.rank());
    const int64_t blocks = ceil_divide(points, kPointsPerTask);

    call.parallel_for(x.dim(0) * blocks, [&](int64_t task, int /*worker*/) {
      const int64_t item = task / blocks;
      const int64_t first = task % blocks * kPointsPerTask;
      const T* coordinates = call.input(1).data<T>() + (item * points + first) * dims.size();

      Samples<T> samples(dims);
      std::array<AxisTaps, MI_MAX_RANK> taps;
      for (int64_t point = first; point < min(first + kPointsPerTask, points); ++point) {
        for (size_t axis = dims.size(); axis-- > 0;) {
          taps[axis] = taps_at(*coordinates++, dims[axis]);
        }
        samples.add_point(taps.data());
        samples.end_sample();
      }
      for (int64_t plane = item * x.dim(1); plane < (item + 1) * x.dim(1); ++plane) {
        samples.read(x.data<T>() + plane * pixels, y.data<T>() + plane * points + first);
      }
    });
  }

 private:
  enum class Padding { kZeros, kBorder, kReflection };

  int64_t padded(int64_t index, int64_t size) const {
    if (padding_ == Padding::kZeros || (0 <= index && index < size)) {
      return index;
    }
    if (padding_ == Padding::kBorder || size == 1) {
      return clamp_size<int64_t>(index, 0, size - 1);
    }
    // The mirrors lie on the outer pixels' centres or on their edges.
    const int64_t repeated = param().align_corners ? 0 : 1;
    const int64_t period = 2 * (size - 1 + repeated);
    const int64_t phase = (index % period + period) % period;
    return phase < size ? phase : period - repeated - phase;
  }

  // The position is worked out in T, as the grid's author would have, so that ties stay ties.
  template <class T>
  AxisTaps taps_at(T coordinate, int64_t size) const {
    constexpr double kSharpness = -0.75;
    const auto extent = static_cast<T>(size);
    const double x = tame(param().align_corners ? (coordinate + 1) / 2 * (extent - 1)
                                                : ((coordinate + 1) * extent - 1) / 2);
    AxisTaps taps;
    if (mode_ == ResizeMode::kNearest) {
      taps.add(padded(std::llrint(x), size), 1, size);
      return taps;
    }

    const int64_t reach = mode_ == ResizeMode::kCubic ? 2 : 1;
    const int64_t below = round_down(x);
    for (int64_t index = below + 1 - reach; index <= below + reach; ++index) {
      const double distance = std::abs(static_cast<double>(index) - x);
      taps.add(padded(index, size), reach == 2 ? cubic_weight(distance, kSharpness) : 1 - distance,
               size);
    }
    return taps;
  }

  ResizeMode mode_{};
  Padding padding_{};
};

REGISTER_PLUGIN(GridSample, "", "GridSample").versions(16).inputs(2);

struct AffineGridParam {
  bool align_corners = false;

  void fields(Fields& field) { field("align_corners", align_corners); }
};

class AffineGrid : public RealPlugin<AffineGrid, AffineGridParam> {
 public:
  static void infer_output_shapes(ShapeContext& node) {
    const int axes = fixed_length(node, 1, 4, 5) - 2;
    const std::optional<Shape> image = known_sizes(node, 1, axes + 2);
    require_type(node, 0, TypeClass::kFloat);
    require_rank(node, 0, 3);
    const Dim batch = node.input(0).dim(0);
    require_shape(node, 0, {image ? image->front() : batch, axes, axes + 1});

    Shape shape = image ? Shape(image->begin() + 2, image->end()) : node.late_shape(axes);
    shape.insert(shape.begin(), batch);
    shape.emplace_back(axes);
    node.set_output(0, node.input(0).dtype(), shape);
  }

  template <class T>
  void enqueue(const Call& call) const {
    const OutputTensor y = call.output();
    const auto axes = static_cast<int>(y.dim(-1));
    const int64_t width = y.dim(axes);
    const int64_t rows = y.size(1, axes);

    call.parallel_for(y.dim(0) * rows, [&](int64_t row, int /*worker*/) {
      const T* theta = call.input(0).data<T>() + row / rows * axes * (axes + 1);
      T* points = y.data<T>() + row * width * axes;
      for (int output = 0; output < axes; ++output, theta += axes + 1) {
        double rest = theta[axes];
        for (int input = 1; input < axes; ++input) {
          const int axis = axes - input;
          rest += theta[input] * centre(row / y.size(axis + 1, axes) % y.dim(axis), y.dim(axis));
        }
        for (int64_t column = 0; column < width; ++column) {
          points[column * axes + output] = static_cast<T>(rest + theta[0] * centre(column, width));
        }
      }
    });
  }

 private:
  double centre(int64_t index, int64_t size) const {
    const auto twice = static_cast<double>(2 * index);
    return param().align_corners ? twice / static_cast<double>(max<int64_t>(size - 1, 1)) - 1
                                 : (twice + 1) / static_cast<double>(size) - 1;
  }
};

REGISTER_PLUGIN(AffineGrid, "", "AffineGrid").versions(20).inputs(2);

}  // namespace
}  // namespace mini_infer::cpu_packs
