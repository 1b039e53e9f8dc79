#pragma once

#include <fmt/core.h>

#include <unordered_map>
#include <unordered_set>

#include "transforms/gpu/fragment.h"
#include "transforms/gpu/nest.h"

namespace loopwright::gpu {

/// What keeps a kernel's buffers out of registers.
template <class... Args>
Error obstacle(fmt::format_string<Args...> text, Args&&... args) {
  return Error(ErrorCode::refused, fmt::format(text, std::forward<Args>(args)...));
}

/// The buffers of one kernel that move to registers. Its functions throw at an obstacle, and judge
/// indices under the facts of the site.
class KernelFragments {
 public:
  enum class Reach : uint8_t {
    operands,    ///< Only those of products.
    companions,  ///< Also the warp buffers that share their rows. Warps may share one buffer.
  };

  KernelFragments(Site& site, const Stmt& kernel, Reach reach)
      : site_(site), kernel_(kernel), reach_(reach) {}

  /// An operand of a product.
  void add(const Tile& tile);
  /// Each warp buffer that a store indexes by the row, or by the row and the column, of a fragment.
  void add_companions();

  const Fragment* find(const Buffer& buffer) const;
  const Fragment& at(const Buffer& buffer) const { return fragments_.at(buffer); }
  /// The first element that `stmt` uses of a matrix, or else of any fragment, if there is one.
  Expr first_element(const Stmt& stmt) const;

  /// While it lives, the elements that are asked about are inside `stmt`.
  class Inside {
   public:
    Inside(KernelFragments& fragments, const Stmt& stmt) : around_(fragments.around_) {
      around_.push_back(stmt);
    }
    Inside(const Inside&) = delete;
    Inside& operator=(const Inside&) = delete;
    ~Inside() { around_.pop_back(); }

   private:
    Body& around_;
  };

  Region registers_of(const Tile& tile, const Var& lane);
  /// The register, for an element that `lane` of this warp must hold.
  std::vector<Expr> register_of(const Buffer& buffer, std::span<const Expr> element,
                                const Var& lane);
  /// Registers have no addresses, so a loop that the indices so far use must be unrolled.
  Stmt unrolled_if_needed(const Stmt& stmt) const;
  /// The innermost loop around that is bound to `axis`; null if there is none.
  const For* loop_on(Thread axis) const;
  /// Whether a loop over warps is around.
  bool is_in_one_warp() const;

  /// The sums of rows of which each lane, for now, holds only its own part.
  std::vector<Buffer> waiting;

 private:
  void insert(const Buffer& buffer, Fragment fragment);
  std::vector<WarpShare> shares_of(const Buffer& buffer) const;
  void add_companions(const Stmt& store, std::span<const Var> loops);
  void check_warp(const Buffer& buffer, std::span<const Expr> element) const;
  Expr selector(const Expr& index);

  Site& site_;
  const Stmt& kernel_;
  Reach reach_;
  std::unordered_map<Buffer, Fragment> fragments_;
  std::unordered_set<Var> selectors_;
  Body around_;
};

/// The elements that `stmt` stores, and then those that it loads or points to, at any depth.
std::vector<Expr> elements_in(const Stmt& stmt);

}  // namespace loopwright::gpu
