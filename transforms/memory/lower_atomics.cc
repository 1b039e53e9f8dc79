// The proofs that rest on the modes of stores are done by now. An atomic update that threads may
// make at once becomes a call, which no later pass takes apart. Every other store becomes plain.

#include "arith/reducer/atomic_update.h"
#include "ir/instructions/atomic_call.h"
#include "ir/operators.h"
#include "transforms/detail/passes.h"

namespace loopwright {
namespace {

class AtomicLowerer {
 public:
  AtomicLowerer(const Function& function, bool on_gpu) : views_(function.root), on_gpu_(on_gpu) {}

  /// `concurrent` says that other threads run `stmt` too.
  Stmt lower(const Stmt& stmt, bool concurrent) {
    if (const Store* store = stmt.as<Store>()) return lower_store(stmt, *store, concurrent);
    const For* loop = stmt.as<For>();
    concurrent = concurrent || stmt.kind() == StmtKind::launch ||
                 (loop != nullptr && loop->kind == LoopKind::parallel);
    const int before = calls_;
    const Stmt result = map_bodies(stmt, [&](Body body) {
      for (Stmt& inner : body) inner = lower(inner, concurrent);
      return body;
    });
    if (calls_ == before || loop == nullptr || loop->kind != LoopKind::vectorized) return result;
    For scalar = *result.as<For>();
    scalar.kind = LoopKind::serial;
    return result.with(std::move(scalar));
  }

 private:
  Stmt lower_store(const Stmt& stmt, const Store& store, bool concurrent) try {
    if (store.mode == StoreMode::plain) return stmt;
    const Store plain = {store.buffer, store.indices, store.value};
    if (store.mode == StoreMode::unique) return stmt.with(plain);
    const AtomicUpdate update = atomic_update_of(store, views_);
    const bool is_own = views_.owner(store.buffer).scope().kind() == Scope::Kind::local;
    if (!concurrent || (is_own && on_gpu_)) return stmt.with(plain);
    ++calls_;
    const AtomicCall call = {address_of(store.buffer, store.indices), update.op, update.operand};
    return stmt.with(Evaluate{call.call()});
  } catch (Error& error) {
    throw error.at(stmt.location());
  }

  Views views_;
  bool on_gpu_;
  int calls_ = 0;
};

}  // namespace

Function lower_atomics(const Function& function, PassContext& context) {
  Function result = function;
  result.root = AtomicLowerer(function, context.target.is_gpu()).lower(function.root, false);
  return result;
}

}  // namespace loopwright
