#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "codegen/source/emitter.h"

namespace loopwright {

/// The vectors of a GPU thread. Arithmetic is done lane by lane. A load or a store of consecutive
/// elements is one access where its address is proved to be aligned.
class CudaVectorEmitter : public Emitter {
 protected:
  using Emitter::Emitter;

  void statement(const Stmt& stmt) override;
  std::string type_name(Type type) override;
  Code loaded(DType type, Code element) override;
  std::string half_operation(Op op, DType half) override;
  std::string contended_load() override { return "return *(volatile uint8_t*)a;"; }

 private:
  void vector_store(const Store& store);
  void vector_let(const Let& let);
  Expr lane_of(const Expr& expr, int lane);
  /// Emits the wide loads that `expr` always makes, and returns it in terms of their results.
  Expr load_ahead(const Expr& expr);
  /// The offset of the first element, if the access can be a wide one.
  std::optional<Expr> wide_access(const Buffer& buffer, std::span<const Expr> indices);

  std::unordered_map<Var, std::vector<Var>> lanes_;
};

}  // namespace loopwright
