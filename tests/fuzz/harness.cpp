#include "tests/fuzz/harness.h"

#include <unistd.h>

#include <array>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <numeric>

namespace mini_infer::fuzz {
namespace {

constexpr size_t kMemoryLimit = size_t{1} << 20;
constexpr std::chrono::milliseconds kLongestRun{100};

struct ScratchFolder {
  ScratchFolder() { std::filesystem::create_directories(path); }
  ~ScratchFolder() { std::filesystem::remove_all(path); }

  std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("mini-infer-fuzz-" + std::to_string(getpid()));
};

// An even size gets only numbers, so that a cast can succeed.
Tensor made_up_texts(const Tensor& like, int64_t open_size) {
  constexpr std::array kTexts = {"1", "-2.5", "", "a b,  é", "\xff"};

  std::vector<std::string_view> texts(like.size());
  for (size_t index = 0; index < texts.size(); ++index) {
    texts[index] = kTexts[index % (open_size % 2 == 0 ? 2 : kTexts.size())];
  }
  return Tensor::of_strings(like.shape(), texts).value();
}

// Integers are small, so that as indices and sizes some are valid and some are not.
Tensor made_up(const TensorInfo& input, int64_t open_size) {
  Shape shape;
  for (const Extent& extent : input.shape) {
    shape.push_back(std::holds_alternative<int64_t>(extent) ? std::get<int64_t>(extent)
                                                            : open_size);
  }
  if (byte_size(input.dtype, shape).value() > kMemoryLimit) {
    return {};
  }

  Tensor tensor = Tensor::create(input.dtype, shape).value();
  if (input.dtype == DataType::kString) {
    return made_up_texts(tensor, open_size);
  }
  if (sdk::is_small(input.dtype)) {
    std::iota(static_cast<uint8_t*>(tensor.data()),
              static_cast<uint8_t*>(tensor.data()) + tensor.bytes(),
              static_cast<uint8_t>(open_size));
  }
  sdk::AllTypes::visit(input.dtype, [&]<class T>(sdk::TypeTag<T>) {
    int64_t next = open_size;
    for (T& element : tensor.elements<T>()) {
      element = static_cast<T>(open_size % 2 == 0 ? next++ % 2 : next++ % 7 - 2);
    }
  });
  return tensor;
}

Datum made_up_datum(const TensorInfo& input, int64_t open_size) {
  Tensor tensor = made_up(input, open_size);
  if (input.kind == ValueKind::kTensor) {
    return tensor;
  }
  if (is_map(input.kind)) {
    const Tensor keys = made_up({.dtype = key_type(input.kind), .shape = {""}}, open_size);
    return Container{input.kind, input.dtype, {keys, tensor}};
  }
  return Container{input.kind, input.dtype, {tensor}};
}

void run(const InferencePlan& plan, ExecutionContext& context, int64_t open_size) {
  const auto deadline = std::chrono::steady_clock::now() + kLongestRun;
  context.set_cancellation([deadline] { return std::chrono::steady_clock::now() > deadline; });

  for (const TensorInfo& input : plan.inputs()) {
    if (!input.default_value) {
      context.set_input(input.name, made_up_datum(input, open_size)).check();
    }
  }
  context.execute().check();
  for (const TensorInfo& output : plan.outputs()) {
    context.output_value(output.name).status().check();
  }
}

}  // namespace

std::string scratch_file(const std::string& name, std::string_view bytes) {
  static const ScratchFolder folder;
  const std::filesystem::path path = folder.path / name;

  // A new file, since the last one may still be mapped.
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

EngineConfig frugal(EngineConfig config) {
  config.device = {};
  config.threads = 1;
  config.seed = 0;
  config.memory_limit = kMemoryLimit;
  return config;
}

const PluginRegistry& registry() {
  // Never unloaded: libFuzzer reads the packs' counters until the process ends.
  static const auto* const loaded = new PluginRegistry(PluginRegistry::load(frugal()).value());
  return *loaded;
}

void exercise(const InferencePlan& plan) {
  plan.steps();
  Result<ExecutionContext> created = plan.create_context();
  if (!created.ok()) {
    return;
  }

  ExecutionContext context = std::move(created).value();
  for (const int64_t open_size : {2, 5, 1, 0}) {
    try {
      run(plan, context, open_size);
    } catch (const Error& refusal) {
      log(LogLevel::kDebug, refusal.what());
    }
  }
}

}  // namespace mini_infer::fuzz

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
  mini_infer::set_log_level(mini_infer::LogLevel::kError);
  mini_infer::fuzz::registry();
  return 0;
}
