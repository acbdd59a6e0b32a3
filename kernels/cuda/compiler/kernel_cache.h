#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace mini_infer::cuda {

// Compiled kernels on disk, which any number of threads and processes may share. What is found
// there will run, so the folder is used only if no other user can write to it. Nothing here fails:
// without the cache, kernels are compiled again.
class KernelCache {
 public:
  static constexpr size_t kMostFiles = 4096;

  // $MINI_INFER_KERNEL_CACHE, or else mini-infer/kernels among the user's caches. It may be empty.
  static std::filesystem::path usual_folder();

  explicit KernelCache(const std::filesystem::path& folder);
  KernelCache(const KernelCache&) = delete;
  KernelCache& operator=(const KernelCache&) = delete;
  ~KernelCache();

  bool is_usable() const { return !folder_.empty(); }

  std::optional<std::string> find(const std::string& key) const;
  void store(const std::string& key, const std::string& code) const;

 private:
  std::filesystem::path file_of(const std::string& key) const;
  void remove_oldest_files() const;

  int descriptor_ = -1;
  std::filesystem::path folder_;  // By way of the descriptor, so that nobody can swap it.
};

}  // namespace mini_infer::cuda
