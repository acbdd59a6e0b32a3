#include "kernels/cuda/compiler/kernel_cache.h"

#include <gtest/gtest.h>

#include <fstream>
#include <random>
#include <thread>

namespace mini_infer::cuda {
namespace {

namespace fs = std::filesystem;

class KernelCacheTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = fs::temp_directory_path() / "kernels-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    root = name;
    folder = root / "not/yet/there";
  }

  void TearDown() override { fs::remove_all(root); }

  size_t file_count() const { return std::distance(fs::directory_iterator(folder), {}); }

  const std::string code{"machine\0code\n", 13};
  fs::path root;
  fs::path folder;
};

TEST_F(KernelCacheTest, FindsWhatAnotherOneStoredUnderTheSameKey) {
  KernelCache(folder).store("source", code);
  EXPECT_EQ(KernelCache(folder).find("source"), code);
  EXPECT_EQ(KernelCache(folder).find("source "), std::nullopt);
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
}

TEST_F(KernelCacheTest, IgnoresAFolderThatOthersCanWriteTo) {
  KernelCache(folder).store("source", code);
  for (const fs::perms others : {fs::perms::group_write, fs::perms::others_write}) {
    fs::permissions(folder, fs::perms::owner_all | others);
    const KernelCache cache(folder);
    cache.store("more", code);
    EXPECT_EQ(cache.find("source"), std::nullopt);
    EXPECT_EQ(file_count(), 1);
  }
}

TEST_F(KernelCacheTest, KeepsNothingWithoutAFolder) {
  const KernelCache cache("");
  cache.store("source", code);
  EXPECT_EQ(cache.find("source"), std::nullopt);
}

TEST_F(KernelCacheTest, NeverReturnsADamagedFile) {
  const KernelCache cache(folder);
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    cache.store("source", code);
    ASSERT_EQ(cache.find("source"), code);

    const fs::path path = *fs::directory_iterator(folder);
    const auto place = static_cast<std::streamoff>(random() % fs::file_size(path));
    if (round % 2 == 0) {
      fs::resize_file(path, place);
    } else {
      std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
      const auto changed = static_cast<char>(file.seekg(place).get() ^ (1 + random() % 255));
      file.seekp(place).put(changed);
    }
    ASSERT_EQ(cache.find("source"), std::nullopt) << round;
  }
}

TEST_F(KernelCacheTest, AReaderNeverMeetsHalfOfAWrite) {
  const std::string large(1 << 18, 'x');
  const KernelCache cache(folder);
  cache.store("source", large);
  const std::jthread writer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      KernelCache(folder).store("source", large);
    }
  });
  for (int round = 0; round < 100; ++round) {
    ASSERT_TRUE(cache.find("source") == large);
  }
}

TEST_F(KernelCacheTest, RemovesItsOlderFilesAndNoOthers) {
  const KernelCache cache(folder);
  const auto yesterday = fs::file_time_type::clock::now() - std::chrono::hours(24);
  for (size_t index = 0; index <= KernelCache::kMostFiles; ++index) {
    const fs::path path = folder / (index == 0 ? "notes.txt" : std::to_string(index) + ".kernel");
    std::ofstream(path).close();
    fs::last_write_time(path, yesterday);
  }
  cache.store("source", code);
  EXPECT_EQ(file_count(), KernelCache::kMostFiles / 2 + 2);
  EXPECT_TRUE(fs::exists(folder / "notes.txt"));
  EXPECT_EQ(cache.find("source"), code);
}

}  // namespace
}  // namespace mini_infer::cuda
