// The prefetches that a loop's marks ask for.

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "codegen/c/c_vector_emitter.h"

namespace loopwright {
namespace {

constexpr int64_t kPrefetchedLine = 64;
constexpr int64_t kMostTurns = 64;
/// For a loop whose extent is not known.
constexpr int64_t kAssumedTurns = 8;

/// Whether `load` is the same in all iterations of `loop`.
bool repeats_in(const Expr& load, const For& loop) {
  std::vector<Var> moving = {loop.var};
  const auto moves = [&](const Expr& expr) {
    return std::ranges::any_of(moving, [&](const Var& var) { return uses(expr, var); });
  };
  for (const Stmt& child : loop.body) {
    walk(child, [&](const Stmt& stmt) {
      if (const Let* let = stmt.as<Let>(); let != nullptr && moves(let->value))
        moving.push_back(let->var);
    });
  }
  return !moves(load);
}

}  // namespace

void CVectorEmitter::with_prefetches_of(const For& loop, Callback<void()> write) {
  const For* outer =
      std::exchange(prefetching_, loop.marks.prefetches.empty() ? prefetching_ : &loop);
  taking_turns_.clear();
  write();
  prefetching_ = outer;
}

void CVectorEmitter::prefetch_for(const Expr& value) {
  if (prefetching_ == nullptr) return;
  const For& loop = *prefetching_;
  std::unordered_set<Expr> done;
  for_each_sure_load(value, [&](const Expr& load) {
    const auto named =
        std::ranges::find(loop.marks.prefetches, load.buffer().name(), &Prefetch::buffer);
    if (named == loop.marks.prefetches.end() || !done.insert(load).second) return;
    const std::optional<LinearLanes> linear = as_linear(offset_of(load.buffer(), load.operands()));
    if (!linear || !linear->step.is_constant(1)) return;
    // As an integer, since a pointer may not leave its buffer.
    std::string address = "(__UINTPTR_TYPE__)&" + element(load.buffer(), linear->base).text;
    const auto bytes = static_cast<uint64_t>(named->bytes);
    if (!repeats_in(load, loop))
      return line(fmt::format("__builtin_prefetch((void*)({} + {}u));", address, bytes));
    if (!taking_turns_.insert(load.buffer()).second) return;
    // Each iteration takes one line of every run of lines, so memory is read at an even pace.
    const uint64_t turns = std::bit_floor<uint64_t>(
        std::clamp<int64_t>(loop.range.extent.as_int().value_or(kAssumedTurns), 1, kMostTurns));
    line(fmt::format("__builtin_prefetch((void*)(({} | {}) + ({}u - ({} & {}) * {})), 0, 2);",
                     address, turns * kPrefetchedLine - 1, bytes, name_of(loop.var), turns - 1,
                     kPrefetchedLine));
  });
}

}  // namespace loopwright
