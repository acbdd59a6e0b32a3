#include "host/registry/pack_library.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <boost/algorithm/string/replace.hpp>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>

#include "host/core/abi_bridge.h"
#include "host/core/fork_safe_mutex.h"
#include "host/registry/library_copy.h"

namespace mini_infer {
namespace {

namespace fs = std::filesystem;

constexpr const char* kEntryPoint = "mini_infer_pack_init";

// Entry points need not be safe against themselves, and the dynamic loader does not survive a fork
// in the middle of its work.
ForkSafeMutex loader_mutex;

// Never destroyed, since a thread may still load a pack while the process ends.
auto& loaded_libraries = *new std::map<std::string, std::weak_ptr<PackLibrary>>;
auto& kept_libraries = *new std::vector<std::shared_ptr<PackLibrary>>;

constexpr const char* kDescriptors = "/proc/self/fd";

bool runs_in_debugger() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "TracerPid:") {
  }

  std::string tracer;
  if (status >> word) {
    std::ifstream("/proc/" + word + "/comm") >> tracer;
  }
  return tracer.find("gdb") != std::string::npos || tracer.find("lldb") != std::string::npos;
}

// Debuggers set their breakpoints, and profilers read their symbols, in the file that is loaded.
bool is_wanted_in_place() {
  return read_string(std::getenv("MINI_INFER_PACKS_IN_PLACE")) == "1" || runs_in_debugger();
}

// If so, loading the path again would give the old code.
bool is_loaded_in_place(const std::string& path) {
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD);
  return handle != nullptr && dlclose(handle) == 0;
}

// Zig links a library without the code that runs its destructors when it is unloaded. They would
// be called at the process's end, when they are gone.
bool must_stay_loaded(const ElfFile& library) {
  return library.names_symbol("__cxa_atexit") && !library.names_symbol("__cxa_finalize");
}

std::unique_ptr<Descriptor> open_folder(const std::string& path) {
  auto folder = std::make_unique<Descriptor>(::open(path.c_str(), O_PATH | O_CLOEXEC));
  if (folder->number() < 0) {
    fail(StatusCode::kRuntime, "cannot be loaded: {}: {}", path, std::strerror(errno));
  }
  return folder;
}

}  // namespace

std::shared_ptr<PackLibrary> PackLibrary::open(const std::string& path) {
  const InputFile file = InputFile::open(path);

  const std::scoped_lock lock(loader_mutex);
  std::shared_ptr<PackLibrary> library = loaded_libraries[file.path()].lock();
  if (!library || !library->version_.is_same_version(file)) {
    library.reset(new PackLibrary(ElfFile(file)), release);
    loaded_libraries[file.path()] = library;
  }
  return library;
}

PackLibrary::PackLibrary(const ElfFile& library)
    : version_(library.file().without_descriptor()),
      manifest_(read_manifest(library)),
      build_(manifest_.build_id),
      load_flags_(must_stay_loaded(library) ? RTLD_NOW | RTLD_NODELETE : RTLD_NOW) {
  // The sanitizer would end the process.
  if (!manifest_.sanitizer.empty() && !has_address_sanitizer()) {
    refuse(
        "is built with AddressSanitizer, so start the program with LD_PRELOAD='{} libstdc++.so.6'",
        manifest_.sanitizer);
  }

  if (build_.empty()) {
    const std::string contents = library.file().read(0, library.file().size());
    build_ = fmt::format("{:016x}", std::hash<std::string>()(contents));
  }

  const bool in_place = is_wanted_in_place() && !is_loaded_in_place(version_.path());
  if (in_place || !load_copy(library)) {
    load(version_.path());
  }
}

// The loader keeps some libraries for good, such as those linked with -z nodelete. Those must serve
// later sessions too, or each would leave one more copy behind.
void PackLibrary::release(PackLibrary* library) {
  const std::scoped_lock lock(loader_mutex);
  dlclose(library->handle_);
  library->handle_ = dlopen(library->loaded_name_.c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (library->handle_ == nullptr) {
    delete library;
    return;
  }

  const std::shared_ptr<PackLibrary>& kept = kept_libraries.emplace_back(library);
  if (auto& latest = loaded_libraries[library->version_.path()]; latest.expired()) {
    latest = kept;
  }
}

// The loader remembers the folder in the name that it is given, for a pack that calls
// dlopen("$ORIGIN/...") later. So that folder is a descriptor, which first leads to the copy and
// then to the pack's own folder.
bool PackLibrary::load_copy(const ElfFile& library) {
  if (access(kDescriptors, F_OK) != 0) {
    return false;
  }

  // A list of folders cannot spell one whose name has a colon.
  std::string folder = fs::path(version_.path()).parent_path();
  folder_ = open_folder(folder);
  if (folder.find_first_of(":$") != std::string::npos) {
    folder = fmt::format("{}/{}", kDescriptors, folder_->number());
  }

  const std::unique_ptr<Descriptor> copy = copy_library(library, folder);
  if (!copy) {
    return false;
  }
  origin_ = open_folder(kDescriptors);

  // The loader hands back any library that has had the same name, and some can never be unloaded.
  static size_t copies_loaded = 0;
  std::string name = fmt::format("{}/{}/", kDescriptors, origin_->number());
  for (size_t bits = ++copies_loaded; bits > 0; bits /= 2) {
    name += bits % 2 == 1 ? "./" : "/";
  }

  load(name + std::to_string(copy->number()));
  dup3(folder_->number(), origin_->number(), O_CLOEXEC);

  // What dladdr, backtraces, core files and a debugger that attaches report. The loader frees it.
  link_map* entry = nullptr;
  if (dlinfo(handle_, RTLD_DI_LINKMAP, &entry) == 0) {
    if (char* path = strdup(version_.path().c_str())) {
      std::free(std::exchange(entry->l_name, path));
    }
  }
  return true;
}

void PackLibrary::load(const std::string& name) {
  loaded_name_ = name;
  handle_ = dlopen(name.c_str(), load_flags_);
  if (handle_ == nullptr) {
    fail(StatusCode::kRuntime, "cannot be loaded: {}",
         boost::replace_all_copy(read_string(dlerror()), name, version_.path()));
  }
}

void PackLibrary::initialize(const mi_host& host, mi_registrar& registrar) const {
  const std::scoped_lock lock(loader_mutex);

  auto* entry_point =
      reinterpret_cast<decltype(&mini_infer_pack_init)>(dlsym(handle_, kEntryPoint));
  if (entry_point == nullptr) {
    refuse("it is no pack: the library does not export {}", kEntryPoint);
  }
  check(entry_point(&host, &registrar));
}

}  // namespace mini_infer
