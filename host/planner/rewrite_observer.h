// Lets a validator choose among the rewrites, and learn what becomes of their patches.
#pragma once

#include "host/registry/pack.h"

namespace mini_infer {

// While one lives, it sees every plan that its thread makes, those of bodies included.
class RewriteObserver {
 public:
  enum class Permission {
    kNever,
    kAsUsual,
    kAlways,  // For a decomposition: even where a plugin takes the node.
  };

  static RewriteObserver* current();

  RewriteObserver();
  RewriteObserver(const RewriteObserver&) = delete;
  RewriteObserver& operator=(const RewriteObserver&) = delete;
  virtual ~RewriteObserver();

  virtual Permission permission(const Rewrite& rewrite) const = 0;
  virtual void on_taken(const Rewrite& rewrite) = 0;
  virtual void on_refused(const Rewrite& rewrite, const std::string& reason) = 0;

 private:
  RewriteObserver* outer_;
};

}  // namespace mini_infer
