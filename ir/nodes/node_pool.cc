#include "ir/nodes/node_pool.h"

#include <new>
#include <utility>

namespace loopwright {
namespace {

constexpr size_t kGrain = 8;
constexpr size_t kMaxBytes = 512;

// A build with assertions keeps nothing, so that a sanitizer sees each node's whole life.
#ifdef NDEBUG
constexpr int kKeptOfEachSize = 256;
#else
constexpr int kKeptOfEachSize = 0;
#endif

struct FreeNode {
  FreeNode* next;
};

struct Shelf {
  FreeNode* first = nullptr;
  int room = 0;  ///< Zero until the thread first frees a node, and again once it is ending.
};

/// By size in grains. They have no destructor, so other destructors may free nodes at any time.
thread_local Shelf shelves[kMaxBytes / kGrain + 1];
thread_local bool opened = false;

struct Keeper {
  Keeper() {
    for (Shelf& shelf : shelves) shelf.room = kKeptOfEachSize;
  }
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  ~Keeper() {
    for (Shelf& shelf : shelves) {
      while (shelf.first != nullptr) operator delete(std::exchange(shelf.first, shelf.first->next));
      shelf.room = 0;
    }
  }
};

bool is_kept(size_t bytes) { return bytes <= kMaxBytes && bytes % kGrain == 0; }

}  // namespace

void* allocate_node(size_t bytes) {
  if (!is_kept(bytes) || shelves[bytes / kGrain].first == nullptr) return operator new(bytes);
  Shelf& shelf = shelves[bytes / kGrain];
  ++shelf.room;
  return std::exchange(shelf.first, shelf.first->next);
}

void free_node(void* memory, size_t bytes) noexcept {
  if (is_kept(bytes) && shelves[bytes / kGrain].room > 0) {
    Shelf& shelf = shelves[bytes / kGrain];
    --shelf.room;
    shelf.first = new (memory) FreeNode{shelf.first};
    return;
  }
  operator delete(memory);
  if (!std::exchange(opened, true)) {
    thread_local const Keeper keeper;
  }
}

}  // namespace loopwright
