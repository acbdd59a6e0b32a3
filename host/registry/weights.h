// Packed weights. The host owns them, so that plugins which read one constant share one copy.
#pragma once

#include <map>

#include "host/backends/device_backend.h"
#include "host/core/fork_safe_mutex.h"
#include "host/core/memory_budget.h"
#include "host/graph/ir.h"

namespace mini_infer {

// One for a plan. An entry lives while a plugin holds it.
class WeightStore {
 public:
  struct Key {
    std::string pack;
    std::string packing;
    int value = -1;  // The constant's id, or
    int node = -1;   // the node's.
    bool on_device = false;

    auto operator<=>(const Key&) const = default;
  };

  using Fill = std::function<void(void* destination)>;

  explicit WeightStore(std::shared_ptr<Backend> backend, MemoryBudget budget = {})
      : backend_(std::move(backend)), budget_(std::move(budget)) {}

  const MemoryBudget& budget() const { return budget_; }

  std::shared_ptr<const Storage> find_or_pack(const Key& key, size_t bytes, const Fill& fill);
  size_t bytes() const;

  // Whether what is packed next will live as long as the plan, as what is packed to time a tactic
  // will not. Lasting weights lie side by side in huge pages.
  void expect_lasting(bool lasting) { is_lasting_ = lasting; }

  // For plan files. Offered bytes take the place of a fill.
  std::map<Key, std::shared_ptr<const Storage>> entries() const;
  void offer(const Key& key, std::function<Storage()> load) { offers_[key] = std::move(load); }
  void withdraw_offers() { offers_.clear(); }
  bool is_filling() const { return fills_ > 0; }

 private:
  Storage filled(const Key& key, size_t bytes, const Fill& fill);
  Storage take_from_slab(size_t bytes);

  std::shared_ptr<Backend> backend_;
  MemoryBudget budget_;
  mutable ForkSafeMutex mutex_;
  std::map<Key, std::weak_ptr<const Storage>> entries_;
  std::map<Key, std::function<Storage()>> offers_;
  int fills_ = 0;

  bool is_lasting_ = false;
  Storage slab_;
  size_t slab_used_ = 0;
  size_t bytes_in_slabs_ = 0;
};

// One node's way to its constants and packed weights, which its plugin's clones share.
class NodeWeights {
 public:
  NodeWeights(WeightStore& store, const ir::Node& node, std::string pack, bool on_device);

  Tensor original(int input) const;
  const void* pack(int input, const std::string& packing, size_t bytes,
                   const WeightStore::Fill& fill);

  // Lets the constants that were computed during planning leave memory.
  void forget_originals() { constants_.clear(); }

  // For a plugin that packs during a run, when the model's file may have been overwritten.
  void own_originals();

 private:
  struct Original {
    int id;
    Constant constant;
  };

  const Original& constant_at(int input) const;

  WeightStore& store_;
  WeightStore::Key node_key_;
  std::map<int, Original> constants_;

  ForkSafeMutex mutex_;
  std::map<WeightStore::Key, std::shared_ptr<const Storage>> held_;
};

// Copies between host memory and the back end's device, and waits.
Storage upload(const Storage& source, const std::shared_ptr<Backend>& backend);
Storage download(const Storage& source, Backend& backend);

}  // namespace mini_infer
