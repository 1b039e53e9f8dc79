#include "transforms/memory/engine_copies.h"

#include "arith/access/facts.h"
#include "arith/access/footprint.h"
#include "arith/access/own_terms.h"
#include "ir/operators.h"
#include "transforms/loops/bodies.h"
#include "transforms/loops/monotone.h"
#include "transforms/memory/layout.h"

namespace loopwright {
namespace {

/// Bytes in a row, rows and planes.
constexpr size_t kTransferRank = 3;

/// The one statement inside a loop, a guard or a block; null if there is not just one.
const Stmt* only_child(const Stmt& stmt) {
  const Body* body = nullptr;
  if (const For* loop = stmt.as<For>(); loop && !loop->is_tagged()) body = &loop->body;
  if (const If* branch = stmt.as<If>(); branch && branch->else_body.empty())
    body = &branch->then_body;
  if (const Block* block = stmt.as<Block>(); block && block->init.empty()) body = &block->body;
  return body != nullptr && body->size() == 1 ? &body->front() : nullptr;
}

const Store* only_store(const Stmt& stmt) {
  const Stmt* child = only_child(stmt);
  return child != nullptr ? only_store(*child) : stmt.as<Store>();
}

/// A stored value as a load, and the constant that stands in for it where it is not made.
struct PaddedLoad {
  Expr load;
  Expr padding = {};
};

PaddedLoad padded_load(const Expr& value) {
  if (value.op() == Op::load) return {value};
  if (value.op() != Op::if_then_else || !value.operand(0).is_pure()) return {};
  for (const size_t side : {1, 2}) {
    const Expr& other = value.operand(3 - side);
    const PaddedLoad inner = padded_load(value.operand(side));
    if (other.op() == Op::constant && inner.load.defined() &&
        (!inner.padding.defined() || identical(inner.padding, other))) {
      return {inner.load, other};
    }
  }
  return {};
}

/// `condition`, or its negation, with no `not` above a comparison.
Expr positive_form(const Expr& condition, bool holds) {
  const Op op = condition.op();
  if (op == Op::logical_not) return positive_form(condition.operand(0), !holds);
  if (op == Op::logical_and || op == Op::logical_or) {
    const Expr a = positive_form(condition.operand(0), holds);
    const Expr b = positive_form(condition.operand(1), holds);
    return (op == Op::logical_and) == holds ? a && b : a || b;
  }
  if (holds) return condition;
  const std::optional<Expr> over = excess(condition);
  return over ? *over >= 1 : !condition;
}

/// The values of a loop's variable from `first` to before `end`.
struct LoopPart {
  Expr first;
  Expr end;
};

/// The part where `condition` holds too, if its form shows one.
std::optional<LoopPart> part_where(const Expr& condition, const Var& var, LoopPart part) {
  if (!uses(condition, var)) return LoopPart{part.first, select(condition, part.end, part.first)};
  if (condition.op() == Op::logical_and) {
    const std::optional<LoopPart> half = part_where(condition.operand(0), var, part);
    return half ? part_where(condition.operand(1), var, *half) : std::nullopt;
  }
  if (condition.op() == Op::logical_or) {
    const size_t own = uses(condition.operand(0), var) ? 0 : 1;
    const Expr& always = condition.operand(1 - own);
    const std::optional<LoopPart> less = part_where(condition.operand(own), var, part);
    if (!less || uses(always, var)) return std::nullopt;
    return LoopPart{select(always, part.first, less->first), select(always, part.end, less->end)};
  }
  const std::optional<Expr> over = excess(condition);
  const std::optional<Expr> step = over ? slope(*over, var) : std::nullopt;
  const int64_t factor = step ? step->as_int().value_or(0) : 0;
  if (factor == 0) return std::nullopt;
  const Expr rest = substitute(*over, {{var, 0}});  // It is factor * var + rest <= 0.
  if (factor > 0) return LoopPart{part.first, min(part.end, -rest / factor + 1)};
  return LoopPart{max(part.first, ceildiv(rest, -factor)), part.end};
}

/// The runs of an access, as a part of each loop.
struct RunBox {
  Expr guard = bool_constant(true);
  std::vector<Range> ranges;
};

std::optional<RunBox> run_box(Analyzer& analyzer, const Access& access) {
  const OwnVars own(access);
  std::vector<LoopPart> parts;
  for (const AccessLoop& loop : access.loops) {
    if (own.occur_in(loop.range.min) || own.occur_in(loop.range.extent)) return std::nullopt;
    parts.push_back({loop.range.min, loop.range.min + loop.range.extent});
  }
  RunBox box;
  for (const Expr& condition : conjuncts(positive_form(all_of(access.conditions), true))) {
    const auto is_used = [&](const AccessLoop& loop) { return uses(condition, loop.var); };
    const auto loop = std::ranges::find_if(access.loops, is_used);
    if (loop == access.loops.end()) {
      box.guard = box.guard && condition;
      continue;
    }
    LoopPart& part = parts[loop - access.loops.begin()];
    const std::optional<LoopPart> less = part_where(condition, loop->var, part);
    if (!less || std::ranges::count_if(access.loops, is_used) > 1) return std::nullopt;
    part = *less;
  }
  for (const LoopPart& part : parts) {
    box.ranges.push_back({analyzer.simplify(part.first), analyzer.simplify(part.end - part.first)});
    box.guard = box.guard && box.ranges.back().extent > 0;
  }
  box.guard = analyzer.simplify(box.guard);
  return box;
}

/// How many bytes a step of `var` moves the access, if that is the same for all its runs.
std::optional<Expr> byte_stride(Analyzer& analyzer, const Access& access, const Var& var) {
  const std::vector<Expr> strides = padded_strides(access.buffer);
  Expr total = 0;
  for (size_t at = 0; at < strides.size(); ++at) {
    const std::optional<Expr> step = slope(access.indices[at], var);
    if (!step || OwnVars(access).occur_in(*step)) return std::nullopt;
    total = total + *step * strides[at];
  }
  return analyzer.simplify(total * size_of(access.buffer.dtype()));
}

/// Whether each loop has an index to itself, so that no element is written twice.
bool is_plainly_injective(const Access& write) {
  return std::ranges::all_of(write.loops, [&](const AccessLoop& loop) {
    return std::ranges::any_of(write.indices, [&](const Expr& index) {
      const auto is_used = [&](const AccessLoop& other) { return uses(index, other.var); };
      return slope(index, loop.var).value_or(0).as_int().value_or(0) != 0 &&
             std::ranges::count_if(write.loops, is_used) == 1;
    });
  });
}

class TransferBuilder {
 public:
  TransferBuilder(Analyzer& analyzer, const Stmt& nest) : analyzer_(analyzer), nest_(nest) {}

  std::optional<Body> build(const CopyEngine& engine, const Expr& tag) {
    const std::vector<Access> accesses = collect_accesses({nest_}, Views());
    const auto is_sure = [](const Access& a) { return a.certain && a.unknowns.empty(); };
    if (accesses.size() != 2 || !std::ranges::all_of(accesses, is_sure)) return std::nullopt;
    read_ = plain(accesses[0]);
    write_ = plain(accesses[1]);
    const std::optional<RunBox> copied = run_box(analyzer_, read_);
    const std::optional<RunBox> written = run_box(analyzer_, write_);
    if (!copied || !written || !is_plainly_injective(write_)) return std::nullopt;
    const std::optional<std::vector<Dimension>> dimensions = dimensions_of(*copied);
    if (!dimensions) return std::nullopt;

    std::vector<Expr> arguments = {cast(i32, tag), start_of(write_, *copied),
                                   start_of(read_, *copied), cast(i64, dimensions->front().count)};
    for (const Dimension& outer : std::span(*dimensions).subspan(1)) {
      for (const Expr& number : {outer.count, outer.to_stride, outer.from_stride})
        arguments.push_back(cast(i64, number));
    }
    Body body = fill(*copied, *written);
    const Stmt call = nest_.with(Evaluate{call_extern(DType::none, engine.start, arguments)});
    append(body, guarded(copied->guard, {call}, nest_.location()));
    return body;
  }

 private:
  struct Dimension {
    Expr count;
    Expr to_stride;
    Expr from_stride;
  };

  /// Without its loops of one iteration, and with simple indices.
  Access plain(Access access) {
    Substitution fixed;
    for (const AccessLoop& loop : access.loops) {
      if (loop.range.extent.is_constant(1))
        fixed.emplace_back(loop.var, substitute(loop.range.min, fixed));
    }
    access = substitute(access, fixed);
    const Analyzer::Frame frame(analyzer_);
    enter_access(analyzer_, access);
    for (Expr& index : access.indices) index = analyzer_.simplify(index);
    return access;
  }

  /// From the bytes of a row outwards. Loops that go on where the next ends are one.
  std::optional<std::vector<Dimension>> dimensions_of(const RunBox& box) {
    std::vector<Dimension> found = {{size_of(write_.buffer.dtype()), 1, 1}};
    for (size_t at = box.ranges.size(); at-- > 0;) {
      const std::optional<Expr> to = byte_stride(analyzer_, write_, write_.loops[at].var);
      const std::optional<Expr> from = byte_stride(analyzer_, read_, read_.loops[at].var);
      if (!to || !from) return std::nullopt;
      Dimension& inner = found.back();
      if (analyzer_.proves(*to == inner.count * inner.to_stride &&
                           *from == inner.count * inner.from_stride)) {
        inner.count = analyzer_.simplify(inner.count * box.ranges[at].extent);
      } else {
        found.push_back({box.ranges[at].extent, *to, *from});
      }
    }
    if (found.size() > kTransferRank) return std::nullopt;
    found.resize(kTransferRank, {1, 0, 0});
    return found;
  }

  Expr start_of(const Access& access, const RunBox& box) const {
    Substitution first;
    for (size_t at = 0; at < box.ranges.size(); ++at)
      first.emplace_back(access.loops[at].var, box.ranges[at].min);
    std::vector<Expr> indices;
    for (const Expr& index : access.indices) indices.push_back(substitute(index, first));
    return address_of(access.buffer, std::move(indices));
  }

  /// Stores the padding, in the tiles that have any.
  Body fill(const RunBox& copied, const RunBox& written) {
    const Expr padding = padded_load(only_store(nest_)->value).padding;
    if (!padding.defined()) return {};
    Expr is_full = copied.guard;
    Body body = guarded(!all_of(read_.conditions),
                        {nest_.with(Store{write_.buffer, write_.indices, padding})});
    for (size_t at = written.ranges.size(); at-- > 0;) {
      is_full = is_full && copied.ranges[at].extent == written.ranges[at].extent;
      body = {nest_.with(For{write_.loops[at].var, written.ranges[at], std::move(body)})};
    }
    return guarded(analyzer_.simplify(written.guard && !is_full), body, nest_.location());
  }

  Analyzer& analyzer_;
  const Stmt& nest_;
  Access read_;
  Access write_;
};

}  // namespace

EngineCopy engine_copy_of(const Stmt& stmt, const Target& target) {
  const Store* store = target.copy_engines().empty() ? nullptr : only_store(stmt);
  if (store == nullptr || store->mode == StoreMode::atomic ||
      (stmt.summary().flags & ~detail::Summary::kLoad) != 0) {
    return {};
  }
  const Expr load = padded_load(store->value).load;
  if (!load.defined() || load.type().lanes != 1 || is_packed(load.dtype()) ||
      load.buffer().scope() == store->buffer.scope() || used_buffers(stmt).size() != 2) {
    return {};
  }
  const auto is_plain = [](const Buffer& buffer) {
    return buffer.info().swizzle.bits == 0 && buffer.scope().kind() != Scope::Kind::local;
  };
  if (!is_plain(store->buffer) || !is_plain(load.buffer())) return {};
  for (const Buffer& buffer : {store->buffer, load.buffer()}) {
    const auto found = target.copy_engines().find(buffer.scope().name());
    if (found != target.copy_engines().end()) return {&found->second, store->buffer, load.buffer()};
  }
  return {};
}

Body start_copy(Analyzer& analyzer, const Stmt& nest, const CopyEngine& engine, const Expr& tag) {
  if (std::optional<Body> whole = TransferBuilder(analyzer, nest).build(engine, tag))
    return *std::move(whole);
  const Stmt parts = map_with_facts(
      analyzer, nest, [&](const Stmt& child) { return start_copy(analyzer, child, engine, tag); });
  if (parts.kind() != StmtKind::loop) return {parts};
  For loop = *parts.as<For>();
  loop.kind = LoopKind::serial;  // A thread waits only for its own transfers.
  loop.thread = Thread::none;
  return {parts.with(std::move(loop))};
}

Body wait_for_copies(const CopyEngine& engine, const Expr& tag, const std::vector<Buffer>& buffers,
                     const Location& location) {
  Body body = {Stmt(Evaluate{call_extern(DType::none, engine.wait, {cast(i32, tag)})}, location)};
  for (const Buffer& buffer : buffers) body.emplace_back(Evaluate{pointer_to(buffer)}, location);
  return body;
}

}  // namespace loopwright
