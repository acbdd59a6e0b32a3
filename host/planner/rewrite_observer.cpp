#include "host/planner/rewrite_observer.h"

#include <utility>

namespace mini_infer {
namespace {

thread_local RewriteObserver* innermost_observer = nullptr;

}  // namespace

RewriteObserver* RewriteObserver::current() {
  return innermost_observer;
}

RewriteObserver::RewriteObserver() : outer_(std::exchange(innermost_observer, this)) {}

RewriteObserver::~RewriteObserver() {
  innermost_observer = outer_;
}

}  // namespace mini_infer
