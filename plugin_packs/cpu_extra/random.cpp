// The random operators. A draw depends only on the run's key and on its index, so the number of
// threads does not change it.
#include <bit>
#include <cmath>
#include <numbers>

#include "plugin_packs/cpu_extra/rules.h"

namespace mini_infer::cpu_packs {
namespace {

// The index-th output of SplitMix64, started from the key.
uint64_t random_bits(uint64_t key, uint64_t index) {
  uint64_t bits = key + (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// In [0, 1), and still so as a T.
template <class T = double>
T uniform(uint64_t key, int64_t index) {
  constexpr int kDigits = std::numeric_limits<T>::digits;
  return static_cast<T>(static_cast<int64_t>(random_bits(key, index) >> (64 - kDigits))) /
         static_cast<T>(int64_t{1} << kDigits);
}

// By the Box-Muller transform.
template <class T>
T normal(uint64_t key, int64_t index) {
  const T radius = std::sqrt(-2 * std::log(1 - uniform<T>(key, 2 * index)));
  return radius * std::cos(2 * std::numbers::pi_v<T> * uniform<T>(key, 2 * index + 1));
}

struct SeededParam {
  std::optional<int64_t> dtype;
  std::optional<float> seed;

  void fields(Fields& field) {
    field("dtype", dtype);
    field("seed", seed);
  }

  DataType type_or(DataType otherwise) const { return dtype ? type_from_code(*dtype) : otherwise; }
};

// A node's own seed gives every context the same series of runs. Otherwise the host decides.
class Keys {
 public:
  uint64_t next(const Call& call, std::optional<float> seed) {
    return seed ? random_bits(std::bit_cast<uint32_t>(*seed), runs_++) : call.random_seed();
  }

 private:
  uint64_t runs_ = 0;
};

// Element i of the output becomes draw(i), in whichever type the output has.
template <class Draw>
void fill_with_draws(const Call& call, const Draw& draw) {
  constexpr int64_t kBlock = 512;
  const OutputTensor y = call.output();
  const cpu::RowKernel store = cpu::cast_kernel(ScalarType::kFloat64, scalar_type(y));
  const int64_t size = y.size();

  parallel_of(call).for_ranges(size, 2 * kBlock, [&](int64_t begin, int64_t end) {
    std::array<double, kBlock> block;
    for (; begin < end; begin += kBlock) {
      const int64_t count = min(kBlock, end - begin);
      for (int64_t i = 0; i < count; ++i) {
        block[i] = draw(begin + i);
      }
      store(advance(y.raw(), begin * store.element_bytes[0]), count, block.data());
    }
  });
}

struct RandomParam : SeededParam {
  Integers shape;
  float low = 0;
  float high = 1;
  float mean = 0;
  float scale = 1;

  void fields(Fields& field) {
    SeededParam::fields(field);
    field("shape", shape);
    field("low", low);
    field("high", high);
    field("mean", mean);
    field("scale", scale);
  }
};

// RandomNormal and RandomUniform, and their forms that take an input's shape.
class Random : public MovingPlugin<Random, RandomParam> {
 public:
  static void infer_output_shapes(ShapeContext& node, const RandomParam& param) {
    const Value like = node.input(0);
    const DataType dtype = param.type_or(like ? like.dtype() : DataType::kFloat32);
    require(is_float(dtype), "the output would be ", dtype, ", but must be a floating-point type");
    for (const int64_t size : param.shape) {
      require(size >= 0, "shape holds a negative size");
    }
    node.set_output(0, dtype, like ? like.shape() : Shape(param.shape.begin(), param.shape.end()));
  }

  bool accept(Node node) {
    is_normal_ = node.op_type().starts_with("RandomNormal");
    return true;
  }

  void enqueue(const Call& call) {
    if (call.output().dtype() == DataType::kFloat64) {
      draw<double>(call);
    } else {
      draw<float>(call);
    }
  }

 private:
  template <class T>
  void draw(const Call& call) {
    const uint64_t key = keys_.next(call, param().seed);
    const double start = is_normal_ ? param().mean : param().low;
    const double spread = is_normal_ ? param().scale : param().high - start;
    fill_with_draws(call, [&](int64_t i) {
      return start + spread * (is_normal_ ? normal<T>(key, i) : uniform<T>(key, i));
    });
  }

  Keys keys_;
  bool is_normal_ = false;
};

REGISTER_PLUGIN(Random, "", "RandomNormal").inputs(0).random();
REGISTER_PLUGIN(Random, "", "RandomUniform").inputs(0).random();
REGISTER_PLUGIN(Random, "", "RandomNormalLike").random();
REGISTER_PLUGIN(Random, "", "RandomUniformLike").random();

class Bernoulli : public RealPlugin<Bernoulli, SeededParam> {
 public:
  static void infer_output_shapes(ShapeContext& node, const SeededParam& param) {
    require_type(node, 0, TypeClass::kFloat);
    node.set_output(0, param.type_or(node.input(0).dtype()), node.input(0).shape());
  }

  template <class T>
  void enqueue(const Call& call) {
    const uint64_t key = keys_.next(call, param().seed);
    const T* chances = call.input(0).data<T>();
    fill_with_draws(call, [&](int64_t i) { return uniform(key, i) < chances[i] ? 1 : 0; });
  }

 private:
  Keys keys_;
};

REGISTER_PLUGIN(Bernoulli, "", "Bernoulli").versions(15).random();

struct MultinomialParam : SeededParam {
  int64_t sample_size = 1;

  void fields(Fields& field) {
    SeededParam::fields(field);
    field("sample_size", sample_size);
  }
};

class Multinomial : public RealPlugin<Multinomial, MultinomialParam> {
 public:
  static void infer_output_shapes(ShapeContext& node, const MultinomialParam& param) {
    require_type(node, 0, TypeClass::kFloat);
    require_rank(node, 0, 2);
    require(param.sample_size >= 0, "sample_size is negative");
    node.require(node.input(0).dim(1) >= 1, "there is no class to draw");
    node.set_output(0, param.type_or(DataType::kInt32), {node.input(0).dim(0), param.sample_size});
  }

  static void configure(const Setup& setup) { setup.reserve_workspace(setup.input(0).bytes()); }

  template <class T>
  void enqueue(const Call& call) {
    const Tensor logits = call.input(0);
    const int64_t classes = logits.dim(1);
    T* totals = call.workspace<T>();
    cpu::softmax({logits.dim(0), classes}, false, logits.data<T>(), totals, parallel_of(call));

    for (T* row = totals; row < totals + logits.size(); row += classes) {
      double total = 0;
      for (int64_t i = 0; i < classes; ++i) {
        total += row[i];
        row[i] = static_cast<T>(total);
      }
      require(total > 0, "a row of logits holds a NaN or +inf, or nothing but -inf");
    }

    const uint64_t key = keys_.next(call, param().seed);
    fill_with_draws(call, [&](int64_t i) {
      const T* row = totals + i / param().sample_size * classes;
      const double drawn = uniform(key, i) * row[classes - 1];
      return static_cast<double>(std::upper_bound(row, row + classes - 1, drawn) - row);
    });
  }

 private:
  Keys keys_;
};

REGISTER_PLUGIN(Multinomial, "", "Multinomial").versions(7).random();

}  // namespace
}  // namespace mini_infer::cpu_packs
