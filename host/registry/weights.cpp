#include "host/registry/weights.h"

#include <algorithm>
#include <utility>

#include "host/core/alignment.h"
#include "host/core/error.h"
#include "host/graph/ownership.h"
#include "mini_infer/abi/ext/weights.h"

namespace mini_infer {

Storage upload(const Storage& source, const std::shared_ptr<Backend>& backend) {
  Storage copy = Storage::allocate(source.bytes(), backend).value();
  backend->memcpy(copy.data(), source.data(), source.bytes(), CopyDirection::kHostToDevice).check();
  backend->synchronize().check();
  return copy;
}

Storage download(const Storage& source, Backend& backend) {
  Storage copy = Storage::allocate(source.bytes()).value();
  backend.memcpy(copy.data(), source.data(), source.bytes(), CopyDirection::kDeviceToHost).check();
  backend.synchronize().check();
  return copy;
}

std::shared_ptr<const Storage> WeightStore::find_or_pack(const Key& key, size_t bytes,
                                                         const Fill& fill) {
  const std::scoped_lock lock(mutex_);

  if (auto existing = entries_[key].lock()) {
    if (existing->bytes() != bytes) {
      refuse("the packing '{}' was asked for with {} bytes, and now with {}", key.packing,
             existing->bytes(), bytes);
    }
    return existing;
  }

  const MemoryBudget::Charge charge = budget_.charge(bytes);
  const Storage on_host = filled(key, bytes, fill);
  auto packed = std::make_shared<const Storage>(
      charged(key.on_device ? upload(on_host, backend_) : on_host, charge));
  entries_[key] = packed;
  return packed;
}

Storage WeightStore::filled(const Key& key, size_t bytes, const Fill& fill) {
  if (const auto offer = offers_.find(key); offer != offers_.end()) {
    if (Storage saved = offer->second(); saved.bytes() == bytes) {
      return saved;
    }
  }

  Storage storage =
      is_lasting_ && !key.on_device ? take_from_slab(bytes) : Storage::allocate(bytes).value();
  ++fills_;
  const Status status = capture([&] { fill(storage.data()); });
  --fills_;
  status.check();
  return storage;
}

// The end of a slab that is never reached costs addresses, which `ulimit -v` counts. So a new slab
// is no larger than all before it.
Storage WeightStore::take_from_slab(size_t bytes) {
  constexpr size_t kSmallestSlab = size_t{256} << 10;
  constexpr size_t kLargestSlab = size_t{128} << 20;

  const size_t padded = round_up_to_alignment(bytes);
  if (slab_used_ + padded >= slab_.bytes()) {
    const size_t slab_bytes = std::clamp(bytes_in_slabs_, kSmallestSlab, kLargestSlab);
    bytes_in_slabs_ += std::max(slab_bytes, padded);
    if (padded >= slab_bytes) {
      return Storage::allocate(bytes).value();
    }
    slab_ = Storage::allocate(slab_bytes).value();
    slab_used_ = 0;
  }
  return slab_.slice(std::exchange(slab_used_, slab_used_ + padded), bytes);
}

std::map<WeightStore::Key, std::shared_ptr<const Storage>> WeightStore::entries() const {
  const std::scoped_lock lock(mutex_);

  std::map<Key, std::shared_ptr<const Storage>> alive;
  for (const auto& [key, entry] : entries_) {
    if (auto storage = entry.lock()) {
      alive[key] = std::move(storage);
    }
  }
  return alive;
}

size_t WeightStore::bytes() const {
  size_t total = 0;
  for (const auto& [key, storage] : entries()) {
    total += storage->bytes();
  }
  return total;
}

NodeWeights::NodeWeights(WeightStore& store, const ir::Node& node, std::string pack, bool on_device)
    : store_(store), node_key_{.pack = std::move(pack), .node = node.id, .on_device = on_device} {
  for (int index = 0; index < std::ssize(node.inputs); ++index) {
    if (const ir::Value* input = node.inputs[index]; input && input->constant) {
      constants_[index] = {input->id, *input->constant};
    }
  }
}

const NodeWeights::Original& NodeWeights::constant_at(int input) const {
  const auto found = constants_.find(input);
  if (found == constants_.end()) {
    refuse("input {} is no constant, or was asked for in configure without MI_CREATOR_PACKS_LATE",
           input);
  }
  return found->second;
}

void NodeWeights::own_originals() {
  for (auto& [input, original] : constants_) {
    own(original.constant);
  }
}

Tensor NodeWeights::original(int input) const {
  return constant_at(input).constant.load().value();
}

const void* NodeWeights::pack(int input, const std::string& packing, size_t bytes,
                              const WeightStore::Fill& fill) {
  WeightStore::Key key = node_key_;
  key.packing = packing;
  if (input != MI_WHOLE_NODE) {
    key.value = constant_at(input).id;
    key.node = -1;
  }

  const std::shared_ptr<const Storage> packed = store_.find_or_pack(key, bytes, fill);
  const std::scoped_lock lock(mutex_);
  held_[key] = packed;
  return packed->data();
}

}  // namespace mini_infer
