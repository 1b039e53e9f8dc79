// A subexpression has one value for each point of the iterators that it uses, if the block's nest
// writes nothing that it reads. What is left to prove is that computing it for all those points
// reads nothing that the block would not.

#include <algorithm>

#include "arith/access/facts.h"
#include "arith/simplifier/exact_types.h"
#include "ir/analysis/pointers.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "schedule/legality/dataflow.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/place.h"
#include "schedule/legality/plain_nest.h"
#include "schedule/rewrite/buffer_swap.h"
#include "schedule/rewrite/cache.h"
#include "schedule/rewrite/checked_index.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

struct Subexpression {
  Expr value;
  bool is_always_evaluated = true;
};

bool evaluates_lazily(const Expr& expr) {
  return expr.op() == Op::if_then_else || expr.op() == Op::logical_and ||
         expr.op() == Op::logical_or;
}

Subexpression subexpression_at(const Block& block, const std::vector<int64_t>& position) {
  const auto is_within = [](int64_t at, size_t count) {
    return at >= 0 && at < static_cast<int64_t>(count);
  };
  const Stmt stmt = !position.empty() && is_within(position[0], block.body.size())
                        ? block.body[position[0]]
                        : Stmt();
  if (!stmt.defined() || (stmt.kind() != StmtKind::store && stmt.kind() != StmtKind::let))
    throw bad_argument("`position` must start with that of a store or a let in the block's body");
  Subexpression found = {stmt.as<Let>() ? stmt.as<Let>()->value : stmt.as<Store>()->value};
  for (const int64_t at : std::span(position).subspan(1)) {
    if (!is_within(at, found.value.operands().size()))
      throw bad_argument("{} has no operand {}", to_string(found.value), at);
    if (at > 0 && evaluates_lazily(found.value)) found.is_always_evaluated = false;
    found.value = Expr(found.value.operand(at));
  }
  return found;
}

/// Whether `expr` is proved to read only inside its buffers, and to report no fault.
bool cannot_fault(Analyzer& analyzer, const Expr& expr) {
  if (expr.is_pure()) return true;
  if (expr.op() == Op::intrinsic || expr.op() == Op::let) return false;
  if (expr.op() == Op::load && !analyzer.proves(is_within(expr.operands(), expr.buffer().shape())))
    return false;
  for (size_t at = 0; at < expr.operands().size(); ++at) {
    const Analyzer::Frame frame(analyzer);
    if (at > 0 && evaluates_lazily(expr)) {
      const bool negated = at == 2 || expr.op() == Op::logical_or;
      assume_pure(analyzer, negated ? !expr.operand(0) : expr.operand(0));
    }
    if (!cannot_fault(analyzer, expr.operand(at))) return false;
  }
  return true;
}

/// The statement on the way to a block's nest, or beside that way, before which its cache is
/// filled.
struct CacheSite {
  size_t depth = 0;  ///< Of the statements of its body, in the block's path.
  Path path;
  Stmt passed;  ///< From it to the end of what holds the block.
  /// What must hold for the nest to be reached from there, where that can be said.
  std::optional<Expr> reaches = bool_constant(true);
};

/// At the start of the argument "loop", or of an `if` there that the loop does not decide itself.
CacheSite site_of_cache(const Call& call, std::span<const Stmt> nest) {
  if (call.value("loop").is_none())
    return {nest.size() - 1, {nest.begin(), nest.end()}, nest.back()};
  const Path loop = call.loop("loop");
  size_t depth = loop.size();
  if (depth >= nest.size() || shared_depth(loop, nest) != depth || scope_depth(nest) >= depth)
    throw bad_argument("`loop` must be around the block's own loops, in the block's scope");
  const Views views(call.function.root);
  if (const If* branch = nest[depth].as<If>(); branch != nullptr && depth + 1 < nest.size()) {
    const std::vector<Buffer> read = used_buffers(Evaluate{branch->condition});
    if (!Aliases(call.function.root, views, read).written_by(loop.back())) ++depth;
  }
  const auto [body, last] = position_in(nest[depth - 1], nest[depth]);
  size_t first = 0;
  while (declared_buffer(body[first]).defined() || body[first].kind() == StmtKind::let) ++first;
  CacheSite site{depth,
                 {nest.begin(), nest.begin() + static_cast<ptrdiff_t>(depth)},
                 Block{.name = "passed",
                       .body = {body.begin() + static_cast<ptrdiff_t>(first),
                                body.begin() + static_cast<ptrdiff_t>(last) + 1}}};
  site.path.push_back(body[first]);
  const std::vector<Var> known = free_vars(site.passed);
  for (const Stmt& stmt : nest.first(nest.size() - 1).subspan(depth)) {
    const For* between = stmt.as<For>();
    const Expr runs = between != nullptr ? between->range.extent > 0 : Expr();
    const auto is_known = [&](const Var& var) { return contains(known, var); };
    if (!runs.defined() || !runs.is_pure() || !std::ranges::all_of(free_vars(runs), is_known)) {
      site.reaches.reset();
      break;
    }
    site.reaches = *site.reaches && runs;
  }
  return site;
}

void check_can_stand_before(const Function& function, const CacheSite& site, const Block& block,
                            const Expr& value) {
  const Stmt code = Evaluate{value};
  if (value.has_effect() || has_pointer(code) || value.type().lanes != 1 ||
      value.dtype() == DType::index || size_of(value.dtype()) == 0 || block.trusted) {
    throw refusal("cannot keep {} in a buffer", to_string(value));
  }
  const std::vector<Var> outside = free_vars(site.passed);
  for (const Var& var : free_vars(value)) {
    const auto is_it = [&](const BlockIter& iter) { return iter.var.same_as(var); };
    if (contains(outside, var) || std::ranges::any_of(block.iters, is_it)) continue;
    throw refusal("cannot compute {} ahead, since {} gets its value later", to_string(value),
                  var.name());
  }
  const Views views(function.root);
  for (const Buffer& input : used_buffers(code)) {
    bool is_later = Aliases(function.root, views, input).written_by(site.passed);
    walk(site.passed, [&](const Stmt& stmt) { is_later |= declared_buffer(stmt) == input; });
    if (!is_later) continue;
    throw refusal(
        "cannot compute {} ahead, since block \"{}\" or code before it writes or declares {}",
        to_string(value), block.name, input.name());
  }
}

/// `value` in the argument "dtype", which must hold it exactly.
Expr value_to_keep(const Call& call, Analyzer& analyzer, const Expr& value) {
  if (call.value("dtype").is_none()) return value;
  const std::optional<DType> dtype = parse_dtype(call.text("dtype"));
  const auto both = [&](bool (*is)(DType)) { return is(*dtype) && is(value.dtype()); };
  if (!dtype || !is_data(*dtype) || !(both(is_integer) || both(is_float)))
    throw bad_argument("`dtype` and the value must both be integers, or both be floats");
  if (std::optional<Expr> kept = exactly_as(analyzer, *dtype, value)) return *std::move(kept);
  throw refusal("cannot prove that {} holds {}", to_string(*dtype), to_string(value));
}

void cache_value(Call& call) {
  const Path path = call.block("block");
  const std::span<const Stmt> top =
      std::span(path).first(require_plain_nest(call.function, path) + 1);
  Block block = block_at(path);
  const CacheSite site = site_of_cache(call, top);
  const auto [value, is_unconditional] = subexpression_at(block, call.integers("position"));
  const bool is_always_evaluated = is_unconditional && site.reaches;
  check_can_stand_before(call.function, site, block, value);

  const std::vector<Buffer> inputs = used_buffers(Evaluate{value});
  const Scope scope = call.scope("storage_scope");
  Block ahead{.name = inputs.empty() ? block.name + "_value"
                                     : fmt::format("{}_{}", inputs[0].name(), scope.name())};
  if (ahead.name == block.name) ahead.name += "_value";
  Analyzer analyzer = analyzer_before(call.function, site.path);
  Substitution own;
  std::vector<Expr> shape;
  std::vector<Expr> indices;
  Expr block_runs = site.reaches.value_or(bool_constant(true));
  for (const BlockIter& iter : block.iters) {
    if (!uses(value, iter.var)) {
      block_runs = block_runs && iter.domain.extent > 0;
      continue;
    }
    own.emplace_back(iter.var, add_plain_iter(ahead, fmt::format("v{}", own.size()),
                                              fmt::format("ax{}", own.size()), iter.domain));
    const Expr& extent = iter.domain.extent;
    shape.push_back(analyzer.proves(extent >= 0) ? extent : max(extent, 0));
    indices.push_back(iter.var - iter.domain.min);
  }
  for (const BlockIter& iter : block.iters) {
    if (uses(value, iter.var)) analyzer.bind(iter.var, iter.domain);
  }
  Expr computed = value_to_keep(call, analyzer, value);
  if (!(is_always_evaluated && analyzer.proves(block_runs)) && !cannot_fault(analyzer, value)) {
    if (!is_always_evaluated) {
      throw refusal("cannot compute {} ahead, since only its condition may keep it in bounds",
                    to_string(value))
          .with_help("give the position of the whole choice");
    }
    computed = if_then_else(block_runs, computed, cast(computed.dtype(), Expr(0)));
  }

  const Buffer cache(ahead.name, computed.dtype(), std::move(shape), scope);
  ahead.body = {substitute(path.back().with(Store{cache, indices, computed}), own)};
  const auto from_cache = [&, &wanted = value](const auto& self, const Expr& expr) -> Expr {
    if (identical(expr, wanted)) return cast(wanted.dtype(), cache.load(indices));
    return map_operands(expr, [&](const Expr& operand) { return self(self, operand); });
  };
  for (Stmt& stmt : block.body) {
    stmt = map_children(
        stmt, [&](const Expr& expr) { return from_cache(from_cache, expr); },
        [](const Body& body) { return body; });
  }
  if (has_pointer(path.back()) && block.reads) {
    block.reads->push_back(Region::whole(cache));
  } else {
    block.reads = block.writes = std::nullopt;
  }
  call.result = BlockRef(ahead);
  const BlockId id = ahead.id;
  const auto [siblings, index] = position_in(path[site.depth - 1], path[site.depth]);
  Body body = siblings;
  body[index] =
      replaced(std::span(path).subspan(site.depth), {path.back().with(std::move(block))})[0];
  const size_t first = position_in(path[site.depth - 1], site.path.back()).index;
  body.insert(body.begin() + static_cast<ptrdiff_t>(first),
              in_plain_loops(path.back().with(std::move(ahead))));
  call.function = with_temporaries(call.function, site.path, body, {cache});
  if (is_always_evaluated) return;
  for (const Buffer& input : inputs) check_has_values(call.function, id, input);
}

}  // namespace

std::vector<Primitive> declared_in_cache_value() {
  using enum ValueKind;
  return {
      {.name = "cache_value",
       .summary = "Computes a subexpression ahead, once for each point of the iterators it uses.",
       .parameters = {{"block", block},
                      {"position", integers},
                      {"storage_scope", text, "global"},
                      {"dtype", text, Value()},
                      {"loop", loop, Value()}},
       .result = block,
       .run = cache_value},
  };
}

}  // namespace loopwright::primitives
