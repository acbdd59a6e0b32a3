#include "int8.h"
#include "mini_infer/sdk/cuda.h"

using namespace mini_infer::sdk;

// The CPU pack has the schema.
MINI_INFER_PACK("1.0.0", "cuda", "cuda_backend,custom_add");

template <class T>
__global__ void add(int64_t size, const T* x, T* y, float value) {
  if (const int64_t i = thread_index(); i < size) {
    y[i] = static_cast<float>(x[i]) + value;
  }
}

struct Add : CUDAPlugin<Add, AddParam> {
  using Types = TypeList<float, __half>;

  template <class T>
  void enqueue(const Call& call) const {
    const OutputTensor y = call.output();
    launch(call, add<T>, y.size(), call.input(0).data<T>(), y.data<T>(), param().value);
  }
};

REGISTER_PLUGIN(Add, "custom", "AddPlugin");

// A thread for each pixel's four channels, which is what the layout is for.
__global__ void add_int8(int64_t size, const char4* x, char4* y, Int8Sum sum) {
  if (const int64_t i = thread_index(); i < size) {
    const char4 four = x[i];
    y[i] = make_char4(sum(four.x), sum(four.y), sum(four.z), sum(four.w));
  }
}

struct AddInt8 : Int8Add<CUDAPlugin<AddInt8, AddParam>> {
  void enqueue(const Call& call) const {
    const Tensor x = call.input(0);
    launch(call, add_int8, Chw4(x).padded_size / 4, static_cast<const char4*>(x.raw()),
           static_cast<char4*>(call.output().raw()), Int8Sum(call, param().value));
  }
};

REGISTER_PLUGIN(AddInt8, "custom", "AddPlugin");

__global__ void convert(int64_t size, const int8_t* x, int8_t* y, Chw4 layout, bool to_chw4) {
  if (const int64_t i = thread_index(); i < size) {
    y[to_chw4 ? layout.place_of(i) : i] = x[to_chw4 ? i : layout.place_of(i)];
  }
}

struct Converter : Chw4Converter<SimpleCUDAPlugin<Converter>> {
  static void enqueue(const Call& call) {
    const Tensor x = call.input(0);
    launch(call, convert, x.size(), x.data<int8_t>(), call.output().data<int8_t>(), Chw4(x),
           x.layout() == kLinear);
  }
};

REGISTER_CONVERTER(Converter, "ConvertChw4");
