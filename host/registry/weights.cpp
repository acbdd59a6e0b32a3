#include "host/registry/weights.h"

#include "host/core/error.h"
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

  const Storage filled = Storage::allocate(bytes).value();
  fill(filled.data());
  auto packed = std::make_shared<const Storage>(key.on_device ? upload(filled, backend_) : filled);
  entries_[key] = packed;
  return packed;
}

size_t WeightStore::bytes() const {
  const std::scoped_lock lock(mutex_);

  size_t total = 0;
  for (const auto& [key, entry] : entries_) {
    if (const auto storage = entry.lock()) {
      total += storage->bytes();
    }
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
