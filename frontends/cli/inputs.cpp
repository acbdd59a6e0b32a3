#include "frontends/cli/inputs.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "frontends/cli/session.h"
#include "host/core/error.h"

namespace mini_infer::cli {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> entries_of(const std::string& folder) {
  std::error_code error;
  std::vector<std::string> paths;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (!entry.path().filename().string().starts_with('.')) {
      paths.push_back(entry.path());
    }
  }
  if (error) {
    refuse("{}: cannot be read as a folder: {}", folder, error.message());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

}  // namespace

void set_inputs(ExecutionContext& context, const TensorMap& inputs) {
  context.reset_inputs();
  for (const auto& [name, tensor] : inputs) {
    context.set_input(name, tensor).check();
  }
}

std::map<size_t, std::string> numbered_entries(const std::string& folder, std::string_view prefix) {
  const std::string start = fmt::format("{}_", prefix);

  std::map<size_t, std::string> entries;
  for (const std::string& path : entries_of(folder)) {
    const std::string stem = fs::path(path).stem();
    if (!stem.starts_with(start)) {
      continue;
    }

    size_t number = 0;
    const char* end = stem.data() + stem.size();
    const auto parsed = std::from_chars(stem.data() + start.size(), end, number);
    if (parsed.ec != std::errc() || parsed.ptr != end || !entries.emplace(number, path).second) {
      refuse("{}: should be named {}N, with a number of its own", path, start);
    }
  }
  return entries;
}

TensorMap read_numbered_tensors(const std::string& folder, std::string_view prefix,
                                const std::vector<std::string>& names) {
  TensorMap tensors;
  for (const auto& [number, path] : numbered_entries(folder, prefix)) {
    const NamedTensor read = read_tensor(path).value();
    if (read.name.empty() && number >= names.size()) {
      refuse("{}: the model has only {} {}(s)", path, names.size(), prefix);
    }
    tensors[read.name.empty() ? names[number] : read.name] = read.tensor;
  }
  return tensors;
}

TensorMap read_input_set(const std::string& folder, const std::vector<TensorInfo>& inputs) {
  std::vector<std::string> names;
  for (const TensorInfo& input : required_inputs(inputs)) {
    names.push_back(input.name);
  }
  return read_numbered_tensors(folder, "input", names);
}

}  // namespace mini_infer::cli
