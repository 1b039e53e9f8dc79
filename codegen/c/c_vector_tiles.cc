// The updates of a register tile. Left to itself, GCC often reads a vector that several of them
// share from memory again for each, though it has registers to spare, which costs a matmul a fifth.
//
// A tile that takes most of AVX2's sixteen registers needs more care. GCC would keep the epilogue's
// constants in registers and spill the sums, or reorder the steps until their operands no longer
// fit.

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "codegen/c/c_vector_emitter.h"
#include "ir/equal.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

constexpr int kAvx2Bytes = 32;
constexpr size_t kAvx2Registers = 16;

bool crowds_registers(size_t vectors) {
  return vectors > kAvx2Registers / 2 && vectors < kAvx2Registers;
}

constexpr std::string_view kIsGccWithFma =
    "defined(__x86_64__) && defined(__FMA__) && !defined(__clang__)";

/// Whether some store in `code` adds to a vector of `buffer` at a constant place.
bool accumulates_in(std::span<const Stmt> code, const Buffer& buffer) {
  bool found = false;
  for (const Stmt& root : code) {
    walk_pruned(root, [&](const Stmt& stmt) {
      const Store* store = stmt.as<Store>();
      found =
          found || (store != nullptr && store->buffer == buffer && store->value.type().lanes > 1 &&
                    uses(store->value, buffer) && free_vars(store->indices.front()).empty());
      return !found && uses(stmt, buffer);
    });
  }
  return found;
}

bool calls_math(const Stmt& stmt) {
  bool found = false;
  walk_exprs(stmt, [&](const Expr& expr) {
    found = found || (expr.type().lanes > 1 && op_info(expr.op()).group == OpClass::floating &&
                      expr.operands().size() == 1);
  });
  return found;
}

/// The first and the last statement of a run that make a load.
struct Lifetime {
  size_t first = 0;
  size_t last = 0;
};

/// The loads of the run from buffers other than `tile`, for each statement that is the first to
/// make one that a later one repeats. Empty unless they fit `registers` together with the tile.
std::vector<std::vector<Expr>> shared_loads(std::span<const Stmt> run, const Views& views,
                                            size_t registers) {
  const Buffer& tile = views.owner(run.front().as<Store>()->buffer);
  std::unordered_map<Expr, Lifetime> lifetimes;
  std::unordered_set<Expr> accumulators;
  std::vector<std::vector<Expr>> starting(run.size());
  for (size_t at = 0; at < run.size(); ++at) {
    const Store& store = *run[at].as<Store>();
    accumulators.insert(store.indices.front());
    for_each_sure_load(store.value, [&](const Expr& load) {
      if (views.owner(load.buffer()) == tile) return;
      const auto [entry, is_new] = lifetimes.try_emplace(load, Lifetime{at, at});
      entry->second.last = at;
      if (is_new) starting[at].push_back(load);
    });
  }
  std::vector<size_t> ends;  // Of the loads that are held.
  for (size_t at = 0; at < run.size(); ++at) {
    std::erase_if(starting[at], [&](const Expr& load) { return lifetimes[load].last == at; });
    std::erase_if(ends, [&](size_t end) { return end < at; });
    for (const Expr& load : starting[at]) ends.push_back(lifetimes[load].last);
    if (accumulators.size() + ends.size() > registers) return {};
  }
  return starting;
}

bool is_broadcast_load(const Expr& expr) {
  return expr.op() == Op::broadcast && expr.operand(0).op() == Op::load &&
         expr.operand(0).buffer().rank() == 1;
}

/// Whether a later step broadcasts a number that the first `count` updates do, as the taps of a
/// window do. GCC would hold those numbers, and spill the sums.
bool repeats_a_broadcast(std::span<const Stmt> run, size_t count) {
  std::unordered_set<Expr> early;
  bool found = false;
  for (size_t at = 0; at < run.size(); ++at) {
    walk(run[at].as<Store>()->value, [&](const Expr& expr) {
      if (!is_broadcast_load(expr)) return;
      if (at < count) early.insert(expr);
      found = found || (at >= count && early.contains(expr));
    });
  }
  return found;
}

}  // namespace

void CVectorEmitter::make_room_for_tile(std::span<const Stmt> statements) {
  const Alloc* alloc = statements.front().as<Alloc>();
  if (alloc == nullptr || alloc->storage != Storage::scoped || vector_bytes() != kAvx2Bytes) return;
  const Buffer& tile = alloc->buffer;
  const int64_t bytes = tile.element_count().as_int().value_or(0) * size_of(tile.dtype());
  if (!crowds_registers(bytes / kAvx2Bytes) || !accumulates_in(statements, tile)) return;
  require("lw_free_registers", [] {
    std::string all;
    for (size_t at = 0; at < kAvx2Registers; ++at)
      all += fmt::format("{}\"xmm{}\"",
                         at == 0   ? ""
                         : at == 8 ? ",\n                   "
                                   : ", ",
                         at);
    return fmt::format(
        "static inline void lw_free_registers(void) {{\n#if {}\n  __asm__ volatile(\"\" ::: {});\n"
        "#endif\n}}\n",
        kIsGccWithFma, all);
  });
  line("lw_free_registers();");
  note_epilogues(statements, tile);
}

void CVectorEmitter::note_epilogues(std::span<const Stmt> statements, const Buffer& tile) {
  size_t end = statements.size();
  while (end > 0 && !accumulates_in(statements.subspan(end - 1, 1), tile)) --end;
  if (end == 0) return;
  const Stmt& last = statements[end - 1];
  if (const If* branch = last.as<If>()) {
    note_epilogues(branch->then_body, tile);
    note_epilogues(branch->else_body, tile);
  }
  if (!std::ranges::any_of(statements.subspan(end), calls_math)) return;
  std::vector<Expr>& sums = epilogues_[&statements[end]] = {};
  walk(last, [&](const Stmt& stmt) {
    const Store* store = stmt.as<Store>();
    if (store == nullptr || store->buffer != tile || bytes_of(store->value.type()) != kAvx2Bytes ||
        !free_vars(store->indices.front()).empty()) {
      return;
    }
    const Expr sum = tile.load(store->indices);
    if (std::ranges::none_of(sums, [&](const Expr& one) { return identical(one, sum); }))
      sums.push_back(sum);
  });
}

Stmt CVectorEmitter::accumulated_in_place(const Stmt& update) {
  const Store& store = *update.as<Store>();
  if (store.value.op() != Op::mul_add || (store.value.dtype() != f32 && store.value.dtype() != f64))
    return update;
  const Type type = store.value.type();
  const Code sum = helper("accumulate", type, expressions(store.value.operands()), [&] {
    return fmt::format(R"(#if {}
__asm__ volatile("vfmadd231p{} %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
return c;
#else
return {};
#endif)",
                       kIsGccWithFma, type.dtype == f32 ? 's' : 'd',
                       vector_operation(Op::mul_add, type, {{"a"}, {"b"}, {"c"}}).text);
  });
  return update.with(Store{store.buffer, store.indices, stand_in(type, sum)});
}

size_t CVectorEmitter::tile_updates(std::span<const Stmt> statements) {
  make_room_for_tile(statements);
  if (auto epilogue = epilogues_.extract(statements.data())) {
    // What the epilogue spills is then another value than the one that the loop adds to.
    for (const Expr& sum : epilogue.mapped()) {
      const Code parked = helper("parked", sum.type(), expressions({&sum, 1}), [] {
        return std::string("__asm__(\"\" : \"+m\"(a));\nreturn a;");
      });
      statement(Store{sum.buffer(), {sum.operand(0)}, stand_in(sum.type(), parked)});
    }
  }
  const Store* first = statements.front().as<Store>();
  if (first == nullptr || first->buffer.rank() != 1 ||
      (vector_bytes() != 32 && vector_bytes() != 64))
    return 0;
  const auto is_update = [&](const Stmt& stmt) {
    const Store* store = stmt.as<Store>();
    return store != nullptr && store->buffer == first->buffer &&
           store->value.type().lanes * size_of(store->value.dtype()) == vector_bytes() &&
           !store->value.has_effect() && store->indices.front().is_pure() &&
           uses(store->value, store->buffer);
  };
  const std::span<const Stmt> run(
      statements.begin(), std::find_if_not(statements.begin(), statements.end(), is_update));
  if (run.size() < 2) return 0;

  const std::vector<std::vector<Expr>> starting =
      shared_loads(run, views(), vector_bytes() == 64 ? 32 : 16);
  std::unordered_set<Expr> sums;
  for (const Stmt& update : run) sums.insert(update.as<Store>()->indices.front());
  const bool is_crowded = vector_bytes() == kAvx2Bytes && crowds_registers(sums.size());
  const bool reloads = is_crowded && repeats_a_broadcast(run, sums.size());
  std::unordered_map<Expr, Var> held;
  Var zero;
  for (size_t at = 0; at < run.size(); ++at) {
    if (reloads && at % sums.size() == 0) {
      // The compiler cannot tell that it is 0, so each step loads its own numbers.
      zero = Var("zero");
      const std::string name = declare(zero);
      line(fmt::format(R"({} {} = 0; __asm__ volatile("" : "+r"({}));)", type_name(zero.type()),
                       name, name));
    }
    for (const Expr& load : starting.empty() ? std::span<const Expr>() : starting[at]) {
      if (load.type().lanes * size_of(load.dtype()) == vector_bytes())
        held[load] = hold(load, load.buffer().name() + "_held");
    }
    const Stmt update = rewrite_exprs(run[at], [&](const Expr& expr) -> Expr {
      if (reloads && is_broadcast_load(expr)) {
        const Expr& load = expr.operand(0);
        return broadcast(load.buffer()(load.operand(0) + zero), expr.type().lanes);
      }
      const auto found = expr.op() == Op::load ? held.find(expr) : held.end();
      return found != held.end() ? found->second : expr;
    });
    statement(is_crowded ? accumulated_in_place(update) : update);
  }
  for (size_t at = 0; at < starting.size(); ++at) {
    for (const Expr& load : starting[at]) {
      if (held.contains(load)) prefetch_for(load);
    }
  }
  return run.size();
}

Var CVectorEmitter::hold(const Expr& value, const std::string& name) {
  const Type type = value.type();
  Code kept = expression(value);
  if (bytes_of(type) == 32 || bytes_of(type) == 64) {
    kept = helper("in_register", type, {&kept, 1}, [&] {
      return fmt::format("#ifdef {}\n__asm__(\"\" : \"+v\"(a));\n#endif\nreturn a;",
                         bytes_of(type) == 64 ? "__AVX512F__" : "__AVX__");
    });
  }
  Var var(name, type);
  line(fmt::format("const {} {} = {};", type_name(type), declare(var), kept.text));
  return var;
}

}  // namespace loopwright
