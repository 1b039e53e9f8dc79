#pragma once

#include <cstddef>

namespace loopwright {

/// Memory for the nodes of expressions and statements. A rewrite frees and makes them by the
/// hundred, which is more than malloc keeps at hand, so each thread keeps some that it has freed.
void* allocate_node(size_t bytes);
/// Any thread may free a node. `bytes` is what was asked for.
void free_node(void* memory, size_t bytes) noexcept;

/// The same, for std::allocate_shared.
template <class T>
struct NodeAllocator {
  using value_type = T;

  NodeAllocator() = default;
  template <class Other>
  NodeAllocator(const NodeAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(allocate_node(count * sizeof(T))); }
  void deallocate(T* memory, size_t count) noexcept { free_node(memory, count * sizeof(T)); }
  bool operator==(const NodeAllocator&) const = default;
};

}  // namespace loopwright
