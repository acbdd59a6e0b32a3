#include "host/registry/state_api.h"

#include "host/core/abi_bridge.h"
#include "host/registry/invocation.h"

namespace mini_infer {
namespace {

mi_status reserve_state_data(const mi_call* call, uint64_t bytes) {
  return guarded([&] {
    Invocation& invocation = Invocation::of(call);
    if (!invocation.can_reach_state) {
      fail(StatusCode::kNotImplemented,
           "it keeps data in the state, which a node cannot do inside If, Loop or Scan, or where "
           "the data decides the size of its result");
    }
    invocation.state_bytes = byte_size(DataType::kUInt8, {static_cast<int64_t>(bytes)}).value();
  });
}

mi_status find_state_data(const mi_call* call, void** data) {
  return guarded([&] {
    const Invocation& invocation = Invocation::of(call);
    *data = invocation.state_data;
    if (*data != nullptr || invocation.state_bytes == 0) {
      return;
    }

    // Without a state, the end of the workspace stands in for it.
    *data = static_cast<std::byte*>(call->workspace) + invocation.workspace_bytes -
            invocation.state_bytes;
    if (invocation.device_stream != nullptr) {
      invocation.device_stream->fill(*data, 0, invocation.state_bytes);
    } else {
      std::memset(*data, 0, invocation.state_bytes);
    }
  });
}

mi_status offer_growth(const mi_call* call, int32_t input, int32_t output, int32_t axis) {
  return guarded([&] {
    const Invocation& invocation = Invocation::of(call);
    if (invocation.traits == nullptr) {
      refuse("growth can be offered only in initialize");
    }

    const auto has_axis = [&](const mi_tensor* const* ports, int count, int index) {
      return 0 <= index && index < count && ports[index] != nullptr && 0 <= axis &&
             axis < ports[index]->rank;
    };
    if (!has_axis(call->inputs, call->input_count, input) ||
        !has_axis(call->outputs, call->output_count, output)) {
      refuse("it offers to grow input {} into output {} along axis {}, but has no such pair", input,
             output, axis);
    }
    invocation.traits->growths.push_back({input, output, axis});
  });
}

const int64_t* find_live_length(const mi_call* call, int32_t input) {
  for (const Invocation::LiveLength& live : Invocation::of(call).live_lengths) {
    if (live.input == input) {
      return live.address;
    }
  }
  return nullptr;
}

}  // namespace

const mi_state_api kStateApi = {sizeof(mi_state_api), reserve_state_data, find_state_data,
                                offer_growth, find_live_length};

}  // namespace mini_infer
