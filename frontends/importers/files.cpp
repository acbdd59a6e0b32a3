#include "frontends/importers/files.h"

#include <filesystem>

#include "frontends/importers/read_log.h"
#include "host/core/fork_safe_mutex.h"

namespace mini_infer {

InputFile open_file(const std::string& path) {
  InputFile file = InputFile::open(path);
  ReadLog::note(path, file.facts());
  return file;
}

std::string read_file(const std::string& path) {
  const InputFile file = open_file(path);
  return file.read(0, file.size());
}

std::function<Storage()> shared_while_held(std::function<Storage()> read) {
  struct LastResult {
    ForkSafeMutex mutex;
    std::weak_ptr<const Storage> storage;
  };

  return [read = std::move(read), last = std::make_shared<LastResult>()] {
    const std::scoped_lock lock(last->mutex);
    std::shared_ptr<const Storage> held = last->storage.lock();
    if (!held) {
      held = std::make_shared<const Storage>(read());
      last->storage = held;
    }
    return Storage(std::shared_ptr<void>(held, held->data()), held->bytes());
  };
}

std::string extension_of(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  for (char& letter : extension) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return extension;
}

}  // namespace mini_infer
