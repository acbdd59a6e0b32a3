#include "host/registry/pack_loader.h"

#include <algorithm>
#include <boost/dll/runtime_symbol_info.hpp>
#include <cstdlib>
#include <filesystem>

#include "host/core/abi_bridge.h"
#include "host/core/text.h"
#include "host/registry/script_packs.h"

namespace mini_infer {
namespace {

namespace fs = std::filesystem;

// Above every rank that a manifest can state.
constexpr int64_t kPreferredTier = int64_t{1} << 40;

struct Candidate {
  std::unique_ptr<Pack> pack;
  std::string problem;
  bool visited = false;
};

std::vector<std::string> search_path(const EngineConfig& config) {
  std::vector<std::string> named = config.pack_dirs;
  for (const std::string& folder : named) {
    if (!fs::is_directory(folder)) {
      refuse("the pack folder {} does not exist", folder);
    }
  }

  for (std::string& folder : split(read_string(std::getenv("MINI_INFER_PACK_PATH")), ":")) {
    named.push_back(std::move(folder));
  }
  const fs::path library = fs::weakly_canonical(boost::dll::this_line_location());
  named.push_back(library.parent_path().parent_path() / MINI_INFER_PACK_SUBDIR);

  std::vector<std::string> folders;
  for (const std::string& folder : named) {
    const std::string absolute = fs::weakly_canonical(fs::absolute(folder));
    if (std::find(folders.begin(), folders.end(), absolute) == folders.end()) {
      folders.push_back(absolute);
    }
  }
  return folders;
}

std::vector<fs::path> pack_files_in(const std::string& folder) {
  std::vector<fs::path> files;
  std::error_code folder_may_be_missing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, folder_may_be_missing)) {
    // macOS leaves ._NAME beside each file that it copies.
    const bool hidden = entry.path().filename().native().starts_with('.');
    const bool has_suffix =
        entry.path().extension() == ".so" || is_script_pack(entry.path().native());
    if (has_suffix && entry.is_regular_file() && !hidden) {
      files.push_back(entry.path());
    }
  }

  // A library hides the script of its name, which was likely its first draft.
  std::ranges::sort(files, {}, [](const fs::path& file) {
    return std::pair(pack_name_of(file), is_script_pack(file.native()));
  });
  return files;
}

ptrdiff_t position_in(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) - names.begin();
}

class Loader {
 public:
  Loader(const EngineConfig& config, PackScope scope) : config_(config), scope_(scope) {
    if (const ScriptLoader* scripts = ScriptLoader::installed();
        scripts && scripts->has_program_pack()) {
      Pack& pack = *candidates_.emplace_back(Candidate{std::make_unique<Pack>()}).pack;
      pack.name = kProgramPack;
      pack.manifest.device = "cpu";
    }

    result_.folders = search_path(config);
    for (const std::string& folder : result_.folders) {
      for (const fs::path& file : pack_files_in(folder)) {
        consider(file);
      }
    }
  }

  LoadedPacks load() && {
    for (const std::string& name : config_.prefer_packs) {
      require(name);
    }
    for (const std::string& name : config_.packs.value_or(std::vector<std::string>())) {
      require(name);
    }
    for (const NodeOverride& node : config_.nodes) {
      if (!node.pack.empty()) {
        require(node.pack);
      }
    }
    if (!config_.packs) {
      for (Candidate& candidate : candidates_) {
        if (is_in_scope(candidate.pack->manifest.device)) {
          load_with_needs(candidate);
        }
      }
    }

    collect();
    rank();
    return std::move(result_);
  }

 private:
  // An earlier folder hides a later one's pack of the same name.
  void consider(const fs::path& file) {
    auto pack = std::make_unique<Pack>();
    pack->name = pack_name_of(file);
    pack->path = file;

    if (const Candidate* earlier = find(pack->name)) {
      if (scope_ == PackScope::kEveryDevice) {
        result_.failures.push_back(
            {pack->name, file, {}, "it is hidden by " + earlier->pack->path});
      }
      return;
    }
    const Status status = capture([&] { pack->manifest = read_manifest(file); });
    candidates_.push_back({std::move(pack), status.message()});
  }

  Candidate* find(const std::string& name) {
    const auto found = std::find_if(candidates_.begin(), candidates_.end(),
                                    [&](const Candidate& each) { return each.pack->name == name; });
    return found != candidates_.end() ? &*found : nullptr;
  }

  // A file with no manifest has no device, and is reported in every run.
  bool is_in_scope(const std::string& device) const {
    return scope_ == PackScope::kEveryDevice || device.empty() || device == "cpu" ||
           device == config_.device.type;
  }

  void require(const std::string& name) {
    Candidate* candidate = find(name);
    if (candidate == nullptr) {
      refuse("there is no pack '{}': no {}.so is in {}", name, name, join(result_.folders));
    }

    load_with_needs(*candidate);
    if (!candidate->problem.empty() && scope_ == PackScope::kConfigDevice) {
      refuse("{}", failure_of(*candidate).describe());
    }
  }

  void load_with_needs(Candidate& candidate) {
    if (std::exchange(candidate.visited, true) || !candidate.problem.empty()) {
      return;
    }

    const Status status = capture([&] {
      for (const std::string& name : candidate.pack->manifest.needs) {
        Candidate* needed = find(name);
        if (needed == nullptr) {
          refuse("it needs the pack {}, which is in none of the pack folders", name);
        }
        load_with_needs(*needed);
        if (!needed->problem.empty()) {
          refuse("it needs the pack {}, which did not load", name);
        }
      }
      candidate.pack->load();
    });
    // Ctrl-C, while a script imports what it needs.
    if (status.code() == StatusCode::kCancelled) {
      status.check();
    }
    candidate.problem = status.message();
  }

  static FailedPack failure_of(const Candidate& candidate) {
    const Pack& pack = *candidate.pack;
    return {pack.name, pack.path, pack.manifest, candidate.problem};
  }

  void collect() {
    for (Candidate& candidate : candidates_) {
      if (candidate.visited && candidate.problem.empty()) {
        result_.packs.push_back(std::move(candidate.pack));
      } else if (candidate.visited) {
        result_.failures.push_back(failure_of(candidate));
      }
    }
  }

  // The config's lists decide first, then the manifest's rank, the folder's order and the name.
  void rank() {
    const std::vector<std::string>& preferred = config_.prefer_packs;
    for (const auto& pack : result_.packs) {
      const ptrdiff_t position = position_in(preferred, pack->name);
      pack->tier =
          position < std::ssize(preferred) ? kPreferredTier - position : pack->manifest.rank;
    }

    const auto key = [&](const std::unique_ptr<Pack>& pack) {
      return std::tuple(position_in(preferred, pack->name),
                        config_.packs ? position_in(*config_.packs, pack->name) : 0, -pack->tier);
    };
    std::stable_sort(result_.packs.begin(), result_.packs.end(),
                     [&](const auto& a, const auto& b) { return key(a) < key(b); });
  }

  const EngineConfig& config_;
  PackScope scope_;
  std::vector<Candidate> candidates_;
  LoadedPacks result_;
};

}  // namespace

std::string FailedPack::describe() const {
  return fmt::format("the pack {} ({}) did not load: {}", name, path, problem);
}

std::vector<std::string> find_pack_files(const EngineConfig& config) {
  std::vector<std::string> files;
  for (const std::string& folder : search_path(config)) {
    std::ranges::copy(pack_files_in(folder), std::back_inserter(files));
  }
  return files;
}

LoadedPacks load_packs(const EngineConfig& config, PackScope scope) {
  return Loader(config, scope).load();
}

}  // namespace mini_infer
