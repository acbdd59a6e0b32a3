#include "int8.h"

using namespace mini_infer::sdk;

struct AddInt8 : Int8Add<CPUPlugin<AddInt8, AddParam>> {
  void enqueue(const Call& call) const {
    const int8_t* x = call.input(0).data<int8_t>();
    std::transform(x, x + Chw4(call.input(0)).padded_size, call.output().data<int8_t>(),
                   Int8Sum(call, param().value));
  }
};

REGISTER_PLUGIN(AddInt8, "custom", "AddPlugin");

struct Converter : Chw4Converter<SimpleCPUPlugin<Converter>> {
  static void enqueue(const Call& call) {
    const Tensor input = call.input(0);
    const int8_t* x = input.data<int8_t>();
    int8_t* y = call.output().data<int8_t>();
    const Chw4 layout(input);
    const bool to_chw4 = input.layout() == kLinear;
    const int64_t size = input.size();

    for (int64_t i = 0; i < size; ++i) {
      y[to_chw4 ? layout.place_of(i) : i] = x[to_chw4 ? i : layout.place_of(i)];
    }
  }
};

REGISTER_CONVERTER(Converter, "ConvertChw4");
