#include <numeric>

#include "frontends/validator/checks.h"

namespace mini_infer::validator {
namespace {

using Bytes = std::vector<uint8_t>;

constexpr size_t kOddSize = 1001;

Bytes read_back(Stream& stream, const Storage& storage) {
  Bytes bytes(storage.bytes());
  stream.copy(bytes.data(), storage.data(), bytes.size(), CopyDirection::kDeviceToHost);
  stream.synchronize();
  return bytes;
}

}  // namespace

bool check_device_memory(const Environment& environment) {
  Stream& stream = *environment.streams[0];
  const Storage first = Storage::allocate(kOddSize, environment.backend).value();
  const Storage second = Storage::allocate(kOddSize, environment.backend).value();
  for (const Storage* storage : {&first, &second}) {
    if (reinterpret_cast<uintptr_t>(storage->data()) % Allocator::kAlignment != 0) {
      report("its memory is not aligned to {} bytes", Allocator::kAlignment);
    }
  }

  Bytes sent(kOddSize);
  std::iota(sent.begin(), sent.end(), 0);
  Bytes expected = sent;
  std::fill_n(expected.begin() + 3, 5, 42);

  stream.copy(first.data(), sent.data(), kOddSize, CopyDirection::kHostToDevice);
  stream.fill(static_cast<char*>(first.data()) + 3, 42, 5);
  stream.copy(second.data(), first.data(), kOddSize, CopyDirection::kDeviceToDevice);
  if (read_back(stream, second) != expected) {
    report("copies and a fill, queued in order, give the wrong bytes");
  }
  return true;
}

bool check_device_events(const Environment& environment) {
  Stream& stream = *environment.streams[0];
  const Stream::Object start = stream.record_event();
  const Stream::Object stop = stream.record_event();
  stream.synchronize();

  if (const double seconds = stream.seconds_between(start, stop); !(seconds >= 0)) {
    report("{} seconds lie between an event and the next", seconds);
  }
  return true;
}

bool check_device_replay(const Environment& environment) {
  Stream& stream = *environment.streams[0];
  if (!stream.can_record()) {
    return false;
  }

  const Storage storage = Storage::allocate(kOddSize, environment.backend).value();
  stream.fill(storage.data(), 1, kOddSize);
  const Stream::Object recording = stream.record([&] { stream.fill(storage.data(), 2, kOddSize); });
  if (read_back(stream, storage) != Bytes(kOddSize, 1)) {
    report("work runs while it is being recorded");
  }

  for (int replay = 0; replay < 2; ++replay) {
    stream.fill(storage.data(), 1, kOddSize);
    stream.replay(recording);
    if (read_back(stream, storage) != Bytes(kOddSize, 2)) {
      report("a replay does not do the recorded work");
    }
  }
  return true;
}

}  // namespace mini_infer::validator
