// Triton kernels that mini_infer_add_triton_kernels has compiled into a pack. For kernels.py it
// writes kernels.triton.h, which has a TritonKernel for each. sdk.h leaves this header out.
//
//   struct Twice : SimpleTritonPlugin<Twice> {
//     static auto tactics(const Call&) { return kernels::twice.tactics(); }
//
//     static void enqueue(const Call& call) {
//       const OutputTensor y = call.output();
//       const auto grid = [&](const TritonConfig& config) {
//         return config.cdiv(y.size(), "BLOCK");
//       };
//       kernels::twice.launch(call, grid, call.input(0).data<float>(), y.data<float>(), y.size());
//     }
//   };
//   REGISTER_PLUGIN(Twice, "custom", "Twice");
//   MINI_INFER_PACK("1.0.0", "cuda", "cuda_backend");
#pragma once

#include <algorithm>

#include "mini_infer/sdk.h"
#include "mini_infer/sdk/driver.h"
#include "mini_infer/sdk/tactics.h"

namespace mini_infer::sdk {

// One of the configurations in a kernel's @triton.autotune.
struct TritonConfig {
  std::string tactic;
  std::map<std::string, int64_t> constants;  // The integers among its tl.constexpr arguments.

  int64_t operator[](const std::string& name) const {
    const auto found = constants.find(name);
    require(found != constants.end(), "the Triton kernel has no integer constant ", name);
    return found->second;
  }

  // How many blocks of that constant's size cover `size`.
  int64_t cdiv(int64_t size, const std::string& name) const {
    return (size + (*this)[name] - 1) / (*this)[name];
  }
};

// How many programs a launch has along each axis.
struct TritonGrid {
  int64_t x;
  int64_t y = 1;
  int64_t z = 1;
};

// A kernel, compiled for one configuration, one signature and one GPU.
struct TritonBinary {
  size_t config;
  std::string_view signature;
  uint64_t multiples_of_16;  // A bit for each argument of which the code assumes that.
  int architecture;
  unsigned threads;
  int shared_bytes;
  const char* cubin;

  // From sm_90 on, Triton uses instructions that only that very GPU has.
  bool is_for(int gpu) const {
    return architecture == gpu || (architecture / 10 == 8 && gpu / 10 == 8 && architecture < gpu);
  }
};

namespace detail {

template <class T>
std::string triton_type() {
  if constexpr (std::is_pointer_v<T>) {
    return "*" + triton_type<std::remove_cv_t<std::remove_pointer_t<T>>>();
  } else if constexpr (std::is_same_v<T, bool>) {
    return "i1";
  } else if constexpr (std::is_integral_v<T>) {
    return concat(std::is_signed_v<T> ? "i" : "u", 8 * sizeof(T));
  } else {
    return concat(kDataTypeOf<T> == DataType::kBFloat16 ? "bf" : "fp", 8 * sizeof(T));
  }
}

template <class T>
bool is_multiple_of_16([[maybe_unused]] T argument) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<uintptr_t>(argument) % 16 == 0;
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    return argument % 16 == 0;
  } else {
    return false;
  }
}

}  // namespace detail

// All the binaries of one kernel, among which a launch chooses.
class TritonKernel {
 public:
  // Of binaries that are otherwise alike, the one that assumes more comes first.
  TritonKernel(const char* name, std::vector<TritonConfig> configs,
               std::vector<TritonBinary> binaries)
      : name_(name), configs_(std::move(configs)), binaries_(std::move(binaries)) {}

  // The configurations that fit the plan's GPU with every signature.
  std::vector<std::string> tactics() const {
    std::vector<std::string> names;
    for (const size_t config : usable_configs(driver::Gpu())) {
      names.push_back(configs_[config].tactic);
    }
    return names;
  }

  // Queues the kernel in the call's tactic, or else in the first configuration that fits.
  // grid(config) gives a number of programs, or a TritonGrid. The arguments' types choose among the
  // kernel's signatures.
  template <class Grid, class... Arguments>
  void launch(const Call& call, const Grid& grid, Arguments... arguments) const {
    static const std::string signature =
        (std::string() + ... + (", " + detail::triton_type<Arguments>())).erase(0, 2);
    uint64_t multiples = 0;
    int place = 0;
    ((multiples |= uint64_t{detail::is_multiple_of_16(arguments)} << place++), ...);

    const driver::Gpu gpu;
    const TritonBinary& binary = choose(gpu, call.tactic(), signature, multiples);

    // Triton adds two arguments, for scratch memory that these kernels do without.
    void* no_scratch = nullptr;
    void* addresses[] = {static_cast<void*>(&arguments)..., &no_scratch, &no_scratch};
    queue(call, gpu, binary, TritonGrid{grid(configs_[binary.config])}, addresses);
  }

 private:
  std::vector<size_t> usable_configs(const driver::Gpu& gpu) const {
    const int architecture = gpu.architecture();
    const int room = gpu.most_shared_bytes();
    std::map<size_t, bool> fits;
    for (const TritonBinary& binary : binaries_) {
      if (binary.is_for(architecture)) {
        fits.try_emplace(binary.config, true).first->second &= binary.shared_bytes <= room;
      }
    }
    if (fits.empty()) {
      fail(MI_NOT_IMPLEMENTED, "the Triton kernel ", name_, " was not compiled for this GPU. Add ",
           architecture, " to MINI_INFER_TRITON_ARCHITECTURES, and build it again");
    }

    std::vector<size_t> usable;
    for (const auto& [config, does_fit] : fits) {
      if (does_fit) {
        usable.push_back(config);
      }
    }
    require(!usable.empty(), "every configuration of the Triton kernel ", name_,
            " needs more shared memory than this GPU's ", room, " bytes");
    return usable;
  }

  const TritonBinary& choose(const driver::Gpu& gpu, std::string_view tactic,
                             std::string_view signature, uint64_t multiples) const {
    const std::vector<size_t> usable = usable_configs(gpu);
    const auto named = std::find_if(usable.begin(), usable.end(), [&](size_t config) {
      return configs_[config].tactic == tactic;
    });
    const size_t config = named != usable.end() ? *named : usable.front();

    const int architecture = gpu.architecture();
    for (const TritonBinary& binary : binaries_) {
      if (binary.config == config && binary.is_for(architecture) && binary.signature == signature &&
          (binary.multiples_of_16 & ~multiples) == 0) {
        return binary;
      }
    }
    fail(MI_NOT_IMPLEMENTED, "the Triton kernel ", name_, " is launched with \"", signature,
         "\", which is not among its SIGNATURES");
  }

  void queue(const Call& call, const driver::Gpu& gpu, const TritonBinary& binary, TritonGrid grid,
             void** arguments) const {
    require(std::min({grid.x, grid.y, grid.z}) >= 0 && grid.x <= INT32_MAX &&
                std::max(grid.y, grid.z) <= UINT16_MAX,
            "CUDA has no grid of ", grid.x, " x ", grid.y, " x ", grid.z, " programs");
    if (grid.x * grid.y * grid.z > 0) {
      driver::call("cuLaunchKernel", loaded_.get(binary.cubin, name_, binary.shared_bytes, gpu),
                   static_cast<unsigned>(grid.x), static_cast<unsigned>(grid.y),
                   static_cast<unsigned>(grid.z), binary.threads, 1U, 1U,
                   static_cast<unsigned>(binary.shared_bytes), call.handle("driver_stream", 1),
                   arguments, nullptr);
    }
  }

  const char* name_;
  std::vector<TritonConfig> configs_;
  std::vector<TritonBinary> binaries_;
  mutable driver::LoadedKernels loaded_;
};

// A plugin that launches only Triton kernels, and so needs no more of CUDA than its driver.
template <class Derived, class Param>
class TritonPlugin : public PluginBase<Derived, Param> {
 public:
  static constexpr const char* kDevice = "cuda";
  static constexpr bool kRecordable = true;
  static constexpr bool kConcurrent = true;

  // As with autotune's key, each size has a winner of its own.
  static void initialize(const Setup& setup) { choose_tactic_for_each_shape(setup); }
};

template <class Derived>
using SimpleTritonPlugin = TritonPlugin<Derived, NoParam>;

}  // namespace mini_infer::sdk
