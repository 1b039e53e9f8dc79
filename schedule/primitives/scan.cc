// A running value after some iterations is its start, combined with the fold of their steps. So one
// nest folds the steps of each chunk but the last, a second scans those totals for the value at the
// start of each chunk, and a third runs the iterations of each chunk from there. The second and the
// third are scans again. Outer loops whose iterations are independent go around each of the three.

#include <algorithm>

#include "ir/operators.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/place.h"
#include "schedule/legality/plain_nest.h"
#include "schedule/legality/recurrence.h"
#include "schedule/rewrite/new_block.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

bool has_fixed_serial_range(const Function& function, const For& loop) {
  return loop.kind == LoopKind::serial && !loop.is_tagged() &&
         is_fixed_in_call(function, loop.range.min) &&
         is_fixed_in_call(function, loop.range.extent);
}

Stmt store_to(const Expr& element, const Expr& value) {
  return Store{element.buffer(), {element.operands().begin(), element.operands().end()}, value};
}

class ChunkedScan {
 public:
  ChunkedScan(Call& call, const BlockNest& nest, int64_t chunk)
      : call_(call),
        nest_(nest),
        loop_(loop_at(nest.path_to_top())),
        recurrence_(recurrence_of(call.function, nest)),
        top_(nest.path_to_top()),
        part_(loop_.var.fresh(loop_.var.name() + "_0")),
        step_(iterator_for(loop_.var.fresh(loop_.var.name() + "_1"), {0, chunk})) {
    for (const Expr& guard : conjuncts(nest.block().predicate)) {
      Expr& side = uses(guard, loop_.var) ? step_guard_ : row_guard_;
      side = side && guard;
    }
    while (can_go_around_each(top_.first(top_.size() - 1))) top_ = top_.first(top_.size() - 1);
    const std::span<const Stmt> path = nest.path_to_top();
    rows_ = iterators_for(path.first(path.size() - 1).subspan(top_.size() - 1));
    // An init runs even if the loop is empty.
    const Expr count = max(ceildiv(loop_.range.extent, chunk), nest.block().init.empty() ? 0 : 1);
    parts_ = Analyzer(call.function).simplify(count);
    full_parts_ = dimension_for(call.function, {0, parts_ - 1});
    for (const RunningValue& value : recurrence_.values) {
      totals_.push_back(new_buffer(value, "_totals", full_parts_));
      starts_.push_back(new_buffer(value, "_starts", parts_));
    }
  }

  void run() {
    const Body nests = {totals_nest(), starts_nest(), chunks_nest()};
    std::vector<Buffer> temporaries = totals_;
    temporaries.insert(temporaries.end(), starts_.begin(), starts_.end());
    call_.result = Value::List{handle_in(nests[0]), handle_in(nests[1])};
    replace_with_temporaries(call_, top_, nests, temporaries);
  }

 private:
  bool can_go_around_each(std::span<const Stmt> path) const {
    const For* outer = path.back().as<For>();
    return outer != nullptr && outer->body.size() == 1 &&
           has_fixed_serial_range(call_.function, *outer) &&
           !carried_conflict(call_.function, path);
  }

  Buffer new_buffer(const RunningValue& value, const char* suffix, const Expr& count) const {
    std::vector<Expr> shape;
    for (const BlockIter& row : rows_) shape.push_back(dimension_for(call_.function, row.domain));
    shape.push_back(count);
    return {value.element.buffer().name() + suffix, value.element.dtype(), std::move(shape)};
  }

  Expr of_part(const Buffer& buffer, const Expr& part) const {
    std::vector<Expr> indices;
    for (const BlockIter& row : rows_) indices.push_back(row.var - row.domain.min);
    indices.push_back(part);
    return buffer.load(indices);
  }

  Expr position() const { return loop_.range.min + part_ * step_.domain.extent + step_.var; }

  /// Gives the block iterators for the loops around the new nests and for the rows, and then `own`.
  Block with_iterators(Block block, const std::vector<BlockIter>& own) const {
    block.iters = iterators_around(top_, block.body);
    block.iters.insert(block.iters.end(), rows_.begin(), rows_.end());
    block.iters.insert(block.iters.end(), own.begin(), own.end());
    block.predicate = row_guard_ && block.predicate;
    return block;
  }

  Stmt nest_of(const Block& given, const std::vector<BlockIter>& own) const {
    const Block block = with_iterators(given, own);
    return new_nest(nest_.stmt(), block, block.iters.size() - rows_.size() - own.size());
  }

  /// A name that a second scan of the block does not repeat.
  std::string name_with(const char* suffix) const {
    const std::string stem = nest_.block().name + suffix;
    std::string name = stem;
    for (int count = 1; !find_path(call_.function, BlockRef(name)).empty(); ++count)
      name = fmt::format("{}_{}", stem, count);
    return name;
  }

  Stmt totals_nest() const {
    Block block{.name = name_with("_totals")};
    for (size_t at = 0; at < totals_.size(); ++at) {
      const RunningValue& value = recurrence_.values[at];
      const Reducer reducer = Reducer::fold(value.op, value.element.dtype());
      const Expr total = of_part(totals_[at], part_);
      const Expr guard = step_guard_ && value.guard;
      const Stmt update = store_to(total, reducer.combine(total, value.step));
      block.init.push_back(store_to(total, reducer.start()));
      block.body.push_back(guard.is_constant(1) ? update : Stmt(If{guard, {update}}));
    }
    block.body = substitute(block.body, {{loop_.var, position()}});
    return nest_of(block, {iterator_for(part_, {0, full_parts_}),
                           iterator_for(step_.var, step_.domain, IterKind::reduce)});
  }

  Stmt starts_nest() const {
    Block block{.name = name_with("_starts")};
    for (size_t at = 0; at < starts_.size(); ++at) {
      const RunningValue& value = recurrence_.values[at];
      const Expr next =
          Reducer::fold(value.op, value.element.dtype())
              .combine(of_part(starts_[at], part_ - 1), of_part(totals_[at], part_ - 1));
      block.body.push_back(
          store_to(of_part(starts_[at], part_), if_then_else(part_ == 0, value.start, next)));
    }
    return nest_of(block, {iterator_for(part_, {0, parts_}, IterKind::opaque)});
  }

  Stmt chunks_nest() const {
    const Block& old = nest_.block();
    const BlockIter part = iterator_for(part_, {0, parts_});
    Block before{.name = name_with("_resume")};
    Block after{.name = name_with("_last"), .predicate = part_ == parts_ - 1};
    Stmt steps = Block{.body = recurrence_.body};
    Body chunk;
    for (size_t at = 0; at < starts_.size(); ++at) {
      const RunningValue& value = recurrence_.values[at];
      const Buffer own(value.element.buffer().name() + "_running", value.element.dtype(), {});
      const Expr running = own.load(std::vector<Expr>());
      chunk.push_back(nest_.stmt().with(Alloc{own}));
      before.body.push_back(store_to(running, of_part(starts_[at], part_)));
      if (value.outlives) after.body.push_back(store_to(value.element, running));
      steps = redirect_accesses(steps, value.element.buffer(), own,
                                [](std::span<const Expr>) { return std::vector<Expr>(); });
    }
    const Expr inside = position() < loop_.range.min + loop_.range.extent;
    Analyzer analyzer(call_.function);
    analyzer.bind(part_, part.domain);
    analyzer.bind(step_.var, step_.domain);
    const Block block = {.name = old.name,
                         .body = steps.as<Block>()->body,
                         .predicate = (analyzer.proves(inside) ? bool_constant(true) : inside) &&
                                      substitute(step_guard_, {{loop_.var, position()}}),
                         .annotations = old.annotations,
                         .id = old.id};
    const auto finished = [&](const Block& fields, const BlockIter& iter) {
      return with_own_iterators(nest_.stmt(), with_iterators(fields, {iter}));
    };
    chunk.push_back(finished(before, part));
    chunk.push_back(in_loops(
        {&step_, 1}, finished(block, {loop_.var, loop_.range, position(), IterKind::opaque})));
    if (!after.body.empty()) chunk.push_back(finished(after, part));
    return in_loops(rows_, nest_.path_to_top().back().with(For{part_, part.domain, chunk}));
  }

  Call& call_;
  const BlockNest& nest_;
  const For& loop_;
  Recurrence recurrence_;
  std::span<const Stmt> top_;    ///< The path to the outermost loop that is replaced.
  std::vector<BlockIter> rows_;  ///< The loops from there to the scan's.
  Var part_;
  BlockIter step_;
  Expr parts_;
  Expr full_parts_;
  Expr row_guard_ = bool_constant(true);
  Expr step_guard_ = bool_constant(true);
  std::vector<Buffer> totals_;  ///< Of each running value, as `starts_`.
  std::vector<Buffer> starts_;
};

void scan(Call& call) {
  constexpr int64_t kLongestChunk = int64_t{1} << 40;
  const Path loop_path = call.loop("loop");
  const For& loop = loop_at(loop_path);
  const int64_t chunk = call.integer("chunk");
  if (chunk < 1 || chunk > kLongestChunk) throw bad_argument("`chunk` must be from 1 to 2^40");
  const Path path = path_to_sole_block(loop_path);
  if (path.size() != loop_path.size() + 1) {
    throw refusal("needs loop {} to hold one block and nothing else", loop.var.name())
        .with_help("apply distribute, and reorder the loop to be the innermost");
  }
  if (!has_fixed_serial_range(call.function, loop))
    throw refusal("needs a serial, unmarked loop whose range depends on nothing but sizes");
  const Function function = call.function;
  ChunkedScan(call, BlockNest(function, path, loop_path.size() - 1), chunk).run();
}

}  // namespace

std::vector<Primitive> declared_in_scan() {
  using enum ValueKind;
  return {
      {.name = "scan",
       .summary = "Cuts a running sum into chunks that can run at the same time.",
       .parameters = {{"loop", loop}, {"chunk", integer}},
       .result = blocks,
       .run = scan},
  };
}

}  // namespace loopwright::primitives
