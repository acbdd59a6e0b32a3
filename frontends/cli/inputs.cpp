#include "frontends/cli/inputs.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "frontends/cli/target.h"
#include "frontends/importers/files.h"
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

Container read_map(const std::string& path, const TensorInfo& input) {
  if (extension_of(path) != ".npz") {
    refuse("{}: input '{}' is a map, which takes np.savez(file, keys=..., values=...)", path,
           input.name);
  }
  return {input.kind,
          input.dtype,
          {read_tensor(path, "keys").value().tensor, read_tensor(path, "values").value().tensor}};
}

}  // namespace

void set_inputs(ExecutionContext& context, const TensorMap& inputs, const MapInputs& maps) {
  context.reset_inputs();
  for (const auto& [name, tensor] : inputs) {
    context.set_input(name, tensor).check();
  }
  for (const auto& [name, map] : maps) {
    context.set_input(name, map).check();
  }
}

MapInputs read_maps(const RunConfig& config, const std::vector<TensorInfo>& inputs) {
  MapInputs maps;
  for (const TensorInfo& input : inputs) {
    if (is_map(input.kind) && config.inputs.contains(input.name)) {
      maps.emplace(input.name, read_map(config.inputs.at(input.name).path, input));
    }
  }
  return maps;
}

std::vector<std::string> name_archived_inputs(const std::vector<std::string>& flags) {
  // A flag that names its input takes the place of an archive's array.
  const auto is_named_by_a_flag = [&](const std::string& name) {
    return std::ranges::any_of(flags,
                               [&](const auto& flag) { return flag.starts_with(name + "="); });
  };

  std::vector<std::string> named;
  for (const std::string& flag : flags) {
    std::error_code may_be_no_path;
    const bool is_archive = extension_of(flag) == ".npz" && fs::exists(flag, may_be_no_path);
    const auto names = is_archive ? npz_names(flag).value() : std::vector<std::string>();

    // np.savez calls them arr_0, arr_1 and so on if it is given no names. A sole one needs none.
    const bool is_unnamed = std::ranges::count(names, "arr_0") > 0;
    if (is_unnamed && names.size() > 1) {
      refuse("{}: its arrays need the names of the model's inputs: np.savez(file, NAME=array, ...)",
             flag);
    }

    if (!is_archive || is_unnamed) {
      named.push_back(flag);
      continue;
    }
    for (const std::string& name : names) {
      if (!is_named_by_a_flag(name)) {
        named.push_back(fmt::format("{}={}", name, flag));
      }
    }
  }
  return named;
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
