// DFT and STFT. A tensor's last axis holds a real part and, where it has two, an imaginary one.
#include "kernels/cpu/basic/fourier.h"

#include "plugin_packs/cpu_extra/rules.h"

namespace mini_infer::cpu_packs {
namespace {

using cpu::Complex;

// The length may be data, so the transform is remade whenever it changes.
struct Transformer {
  cpu::FourierTransform transform;
  std::vector<Complex> buffers;

  // Calls body(line, buffer) for each line, with a buffer of the thread's own.
  template <class Body>
  void for_each_line(const Call& call, int64_t length, int64_t lines, const Body& body) {
    if (transform.length() != length) {
      transform = cpu::FourierTransform(length);
    }
    buffers.resize(call.thread_count() * transform.buffer_size());
    parallel_of(call).for_each(lines, [&](int64_t line, int32_t worker) {
      body(line, buffers.data() + worker * transform.buffer_size());
    });
  }
};

void require_signal(const ShapeContext& node) {
  require_type(node, 0, TypeClass::kFloat);
  require_rank(node, 0, 2, kUnbounded);
  node.require_broadcasts_to(node.input(0).dim(-1), 2, "the signal's last dim must be 1 or 2");
}

template <class T>
Complex load_complex(const T* data, int64_t index, int64_t parts) {
  return {data[index * parts], parts == 2 ? data[index * parts + 1] : 0};
}

template <class T>
void store_complex(Complex value, T* data, int64_t index, int64_t parts) {
  data[index * parts] = static_cast<T>(value.real());
  if (parts == 2) {
    data[index * parts + 1] = static_cast<T>(value.imag());
  }
}

struct DftParam {
  std::optional<int64_t> axis;  // Input 2 from version 20.
  bool inverse = false;
  bool onesided = false;

  void fields(Fields& field) {
    field("axis", axis);
    field("inverse", inverse);
    field("onesided", onesided);
  }

  // From half a spectrum to a real signal.
  bool unfolds() const { return inverse && onesided; }
};

class Dft : public RealPlugin<Dft, DftParam> {
 public:
  enum Input { kSignal, kLength, kAxis };

  static void infer_output_shapes(ShapeContext& node, const DftParam& param) {
    require_signal(node);
    const Value x = node.input(kSignal);
    Shape shape = x.shape();
    shape.back() = param.unfolds() ? 1 : 2;

    const std::optional<Dim> length = node.input(kLength) ? known_integer(node, kLength) : 0;
    const std::optional<Dim> given =
        node.input(kAxis) ? known_integer(node, kAxis) : usual_axis(node);
    if (!length || !given || !given->number()) {
      std::generate(shape.begin(), shape.end() - 1, [&] { return node.late_dim(); });
      return node.set_output(0, x.dtype(), shape);
    }

    const int axis = normalize_axis(*given->number(), x.rank());
    require(axis + 1 < x.rank(), "the last axis holds the parts of a number, and no signal");
    const Dim size = node.input(kLength) ? *length
                     : param.unfolds()   ? 2 * (shape[axis] - 1)
                                         : shape[axis];
    node.require(size >= 1, "the transform's length must be positive");
    shape[axis] = param.onesided && !param.inverse ? size / 2 + 1 : size;
    node.set_output(0, x.dtype(), shape);
  }

  bool accept(Node node) {
    usual_axis_ = usual_axis(node);
    return true;
  }

  static Transformer configure(const Setup& /*setup*/) { return {}; }

  template <class T>
  void enqueue(const Call& call, Transformer& transformer) const {
    const Tensor x = call.input(kSignal);
    const OutputTensor y = call.output();
    const int axis = normalize_axis(
        call.has_input(kAxis) ? call.input(kAxis).scalar<int64_t>() : usual_axis_, x.rank());
    const int64_t given = x.dim(axis);
    const int64_t wanted = y.dim(axis);
    const int64_t length = call.has_input(kLength) ? call.input(kLength).scalar<int64_t>()
                           : param().unfolds()     ? wanted
                                                   : given;
    const int64_t inner = x.size(axis + 1, x.rank() - 1);
    const T* input = x.data<T>();
    T* output = y.data<T>();
    const int64_t input_parts = x.dim(-1);
    const int64_t output_parts = y.dim(-1);

    const auto transform_line = [&](int64_t line, Complex* buffer) {
      const auto index_in = [&](int64_t size, int64_t i) {
        return (line / inner * size + i) * inner + line % inner;
      };
      for (int64_t i = 0; i < length; ++i) {
        const bool is_mirrored = param().unfolds() && i > length / 2;
        buffer[i] = is_mirrored ? std::conj(buffer[length - i])
                    : i < given ? load_complex(input, index_in(given, i), input_parts)
                                : 0;
      }
      transformer.transform.run(buffer);

      // The inverse transform is the forward one, read backwards.
      for (int64_t i = 0; i < wanted; ++i) {
        const Complex value = param().inverse
                                  ? buffer[i == 0 ? 0 : length - i] / static_cast<double>(length)
                                  : buffer[i];
        store_complex(value, output, index_in(wanted, i), output_parts);
      }
    };
    transformer.for_each_line(call, length, x.size(0, axis) * inner, transform_line);
  }

 private:
  static int64_t usual_axis(Node node) {
    return node.param<DftParam>().axis.value_or(node.version() < 20 ? 1 : -2);
  }

  int64_t usual_axis_ = 0;
};

REGISTER_PLUGIN(Dft, "", "DFT").versions(17).inputs(1, 3);

struct StftParam {
  bool onesided = true;

  void fields(Fields& field) { field("onesided", onesided); }
};

class Stft : public RealPlugin<Stft, StftParam> {
 public:
  enum Input { kSignal, kStep, kWindow, kLength };

  static void infer_output_shapes(ShapeContext& node, const StftParam& param) {
    const Value x = node.input(kSignal);
    const Value window = node.input(kWindow);
    require_rank(node, kSignal, 2, 3);
    require_type(node, kSignal, TypeClass::kFloat);
    if (x.rank() == 3) {
      require_signal(node);
    }
    require_rank(node, kWindow, 1);
    require(!window || window.dtype() == x.dtype(), "the window must have the signal's type");

    const std::optional<Dim> step = known_integer(node, kStep);
    const std::optional<Dim> length = node.input(kLength) ? known_integer(node, kLength)
                                      : window            ? window.dim(0)
                                                          : x.dim(1);
    if (!step || !length) {
      return node.set_output(0, x.dtype(), {x.dim(0), node.late_dim(), node.late_dim(), 2});
    }

    node.require(*step >= 1, "frame_step must be positive");
    node.require(*length >= 1, "a frame cannot be empty");
    node.require(*length <= x.dim(1), "the signal is shorter than a frame");
    require_shape(node, kWindow, {*length});
    node.set_output(0, x.dtype(),
                    {x.dim(0), (x.dim(1) - *length) / *step + 1,
                     param.onesided ? *length / 2 + 1 : *length, 2});
  }

  static Transformer configure(const Setup& /*setup*/) { return {}; }

  template <class T>
  static void enqueue(const Call& call, Transformer& transformer) {
    const Tensor x = call.input(kSignal);
    const OutputTensor y = call.output();
    const T* window = optional_input<T>(call, kWindow);
    const auto step = call.input(kStep).scalar<int64_t>();
    const int64_t length = call.has_input(kLength) ? call.input(kLength).scalar<int64_t>()
                           : window != nullptr     ? call.input(kWindow).size()
                                                   : x.dim(1);
    const int64_t parts = x.size(2, x.rank());
    const int64_t frames = y.dim(1);
    const int64_t bins = y.dim(2);
    const T* input = x.data<T>();
    T* output = y.data<T>();

    transformer.for_each_line(call, length, y.size(0, 2), [&](int64_t line, Complex* buffer) {
      const int64_t start = line / frames * x.dim(1) + line % frames * step;
      for (int64_t i = 0; i < length; ++i) {
        buffer[i] = load_complex(input, start + i, parts) * (window != nullptr ? window[i] : 1.0);
      }
      transformer.transform.run(buffer);
      for (int64_t i = 0; i < bins; ++i) {
        store_complex(buffer[i], output, line * bins + i, 2);
      }
    });
  }
};

REGISTER_PLUGIN(Stft, "", "STFT").versions(17).inputs(2, 4);

}  // namespace
}  // namespace mini_infer::cpu_packs
