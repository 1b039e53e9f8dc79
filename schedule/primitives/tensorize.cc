// The block and the description are both reduced to plain loops. Each parameter of the description
// is placed in a buffer of the block by its accesses, and the two must then be equal.

#include <algorithm>
#include <unordered_map>

#include "arith/access/bit_fields.h"
#include "arith/access/coverage.h"
#include "arith/access/facts.h"
#include "arith/access/tile_copy.h"
#include "arith/access/warp_tiles.h"
#include "arith/region.h"
#include "arith/simplify.h"
#include "ir/analysis/init.h"
#include "ir/equal.h"
#include "ir/nodes/loop_marks.h"
#include "ir/sizes.h"
#include "ir/text.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/operand_window.h"
#include "schedule/legality/plain_nest.h"
#include "schedule/primitives/blockize.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

/// The same computation with no blocks, no loops of one iteration, and only serial loops.
Body plain_loops(const Body& body) {
  return rewrite(expand_inits(body), [](const Stmt& stmt) -> Body {
    if (const For* loop = stmt.as<For>()) {
      const auto& [min, extent] = loop->range;
      if (extent.is_constant(1) && min.is_pure()) return substitute(loop->body, {{loop->var, min}});
      return {stmt.with(For{loop->var, loop->range, loop->body})};
    }
    const Block* block = stmt.as<Block>();
    if (block == nullptr) return {stmt};
    Body inside;
    Substitution values;
    for (const BlockIter& iter : block->iters) {
      if (iter.binding.is_pure()) {
        values.emplace_back(iter.var, iter.binding);
      } else {
        inside.push_back(stmt.with(Let{iter.var, iter.binding}));
      }
    }
    for (Stmt& child : substitute(block->body, values)) inside.push_back(std::move(child));
    return block->predicate.is_constant(1) ? inside : Body{stmt.with(If{block->predicate, inside})};
  });
}

/// The loops and the elements of a tree, in an order that equal trees share.
struct Outline {
  explicit Outline(const Stmt& tree) {
    walk(tree, [&](const Stmt& stmt) {
      if (const For* loop = stmt.as<For>()) loops.push_back(loop);
      if (const Store* store = stmt.as<Store>())
        elements.push_back(store->buffer.load(store->indices));
    });
    walk_exprs(tree, [&](const Expr& node) {
      if (node.op() == Op::load) elements.push_back(node);
    });
  }
  std::vector<const For*> loops;
  std::vector<Expr> elements;
};

Stmt as_one(Body body) {
  return body.size() == 1 ? body[0] : If{bool_constant(true), std::move(body)};
}

class Tensorizer {
 public:
  Tensorizer(Call& call, Path path, const TensorIntrinsic& intrinsic)
      : call_(call),
        path_(std::move(path)),
        old_(block_at(path_)),
        description_(intrinsic.description),
        implementation_(intrinsic.implementation),
        views_(call.function.root),
        analyzer_(call.function),
        actual_(as_one(plain_loops(old_.body))),
        wanted_(as_one(plain_loops(description_.body()))) {
    enter_path(analyzer_, path_);
    enter_body(analyzer_, path_.back(), old_.body);
  }

  void run() {
    const Outline actual(actual_);
    match_sizes(actual, Outline(wanted_));
    wanted_ = substitute(wanted_, sizes_);
    const Outline wanted(wanted_);
    for (const Param& param : description_.params) place(param.buffer, actual, wanted);
    compare();
    check_facts(description_, sizes_);
    check_aliases();
    call_.replace(path_, {path_.back().with(implement())});
  }

 private:
  Error mismatch(std::string witness) const {
    return refusal("finds that block \"{}\" differs from the intrinsic's description", old_.name)
        .with_witness(std::move(witness));
  }

  void match_sizes(const Outline& actual, const Outline& wanted) {
    if (actual.loops.size() != wanted.loops.size()) {
      throw mismatch(fmt::format("it has {} loops, and the description {}", actual.loops.size(),
                                 wanted.loops.size()));
    }
    for (size_t at = 0; at < wanted.loops.size(); ++at) {
      const Expr& size = wanted.loops[at]->range.extent;
      const Expr& extent = actual.loops[at]->range.extent;
      if (size.op() == Op::var && contains(description_.sizes, Var::from(size)) &&
          substitute(size, sizes_).same_as(size) && is_fixed_in_call(call_.function, extent)) {
        sizes_.emplace_back(Var::from(size), extent);
      }
    }
  }

  /// Finds the window of a buffer that `param` stands for.
  void place(const Buffer& param, const Outline& actual, const Outline& wanted) {
    const auto first = std::find_if(wanted.elements.begin(), wanted.elements.end(),
                                    [&](const Expr& element) { return element.buffer() == param; });
    if (first == wanted.elements.end()) {
      throw bad_argument("the intrinsic's description does not use its parameter {}", param.name());
    }
    if (actual.elements.size() != wanted.elements.size()) {
      throw mismatch(fmt::format("it has {} loads and stores, and the description {}",
                                 actual.elements.size(), wanted.elements.size()));
    }
    const Expr& element = actual.elements[first - wanted.elements.begin()];
    const Buffer& buffer = element.buffer();
    const bool same_scope =
        buffer.scope() == param.scope() || (buffer.scope().kind() == param.scope().kind() &&
                                            buffer.scope().kind() == Scope::Kind::shared);
    std::optional<OperandWindow> window = guess(param, buffer, actual, wanted);
    if (buffer.dtype() != param.dtype() || !window || !same_scope) {
      const auto describe = [](const Buffer& one) {
        return fmt::format("{} is {} of rank {} in scope {}", one.name(), to_string(one.dtype()),
                           one.rank(), one.scope().name());
      };
      throw mismatch(
          fmt::format("{}, and the description's {}", describe(buffer), describe(param)));
    }
    for (Range& range : window->box.ranges) range.min = analyzer_.simplify(range.min);
    check_window(window->box, element);
    windows_.push_back(*std::move(window));
  }

  std::optional<OperandWindow> guess(const Buffer& param, const Buffer& buffer,
                                     const Outline& actual, const Outline& wanted) {
    const Analyzer::Frame frame(analyzer_);
    Substitution loops;
    Substitution zeros;
    for (size_t at = 0; at < actual.loops.size(); ++at) {
      const For& loop = *actual.loops[at];
      analyzer_.bind(loop.var, loop.range);
      loops.emplace_back(wanted.loops[at]->var, loop.var);
      zeros.emplace_back(loop.var, 0);
    }
    std::vector<ElementPair> pairs;
    for (size_t at = 0; at < actual.elements.size(); ++at) {
      if (wanted.elements[at].buffer() != param || actual.elements[at].buffer() != buffer) continue;
      pairs.push_back({substitute(wanted.elements[at], loops), actual.elements[at]});
    }
    std::vector<Expr> shape;
    for (const Expr& extent : param.shape()) shape.push_back(substitute(extent, sizes_));
    return guess_window(analyzer_, pairs, shape, zeros);
  }

  void check_window(const Region& window, const Expr& element) const {
    const std::vector<Var> outside = free_vars(actual_);
    for (const Range& range : window.ranges) {
      const std::vector<Var> used = free_vars(range.min);
      const auto known = [&](const Var& var) {
        return contains(outside, var) || is_fixed_in_call(call_.function, var);
      };
      if (range.min.is_pure() && std::all_of(used.begin(), used.end(), known) &&
          is_fixed_in_call(call_.function, range.extent)) {
        continue;
      }
      throw mismatch(
          fmt::format("{} is in no window of a known place and size", to_string(element)));
    }
  }

  void compare() {
    Stmt wanted = duplicate({wanted_})[0];
    for (size_t at = 0; at < windows_.size(); ++at) {
      const OperandWindow& window = windows_[at];
      wanted = redirect_accesses(wanted, description_.params[at].buffer, window.box.buffer,
                                 [&](std::span<const Expr> own) { return window.indices_of(own); });
    }
    const Stmt ours = as_one(simplify(analyzer_, {rewrite_exprs(actual_, as_arithmetic)}));
    const Stmt theirs = as_one(simplify(analyzer_, {rewrite_exprs(wanted, as_arithmetic)}));
    if (const std::optional<Difference> difference = find_difference(ours, theirs)) {
      throw mismatch(to_string(*difference));
    }
  }

  void check_facts(const Function& function, const Substitution& sizes) {
    for (const Expr& fact : function.facts) {
      if (analyzer_.proves(substitute(fact, sizes))) continue;
      throw refusal("cannot prove {}, which the intrinsic assumes", to_string(fact));
    }
  }

  /// An implementation may count on what it writes being distinct from its other parameters.
  void check_aliases() const {
    const std::vector<Buffer> written =
        effects_of(description_.root, Views(description_.root)).writes;
    for (size_t at = 0; at < windows_.size(); ++at) {
      if (!contains(written, description_.params[at].buffer)) continue;
      const Buffer& owner = views_.owner(windows_[at].box.buffer);
      const auto shares = [&](const OperandWindow& other) {
        return views_.owner(other.box.buffer) == owner;
      };
      if (std::count_if(windows_.begin(), windows_.end(), shares) == 1) continue;
      throw refusal("would pass {} to the intrinsic twice, and it writes there", owner.name());
    }
  }

  /// An extern function that is not told a stride relies on the one that its parameter declares.
  void check_strides(const Buffer& param, const View& view, const Substitution& sizes) {
    bool passed = false;
    walk_exprs(implementation_.root, [&](const Expr& node) {
      if (node.op() != Op::call_extern) return;
      for (const Expr& argument : node.operands()) {
        passed = passed || (argument.dtype() == DType::handle && uses(argument, param));
      }
    });
    const std::vector<Expr> outer = views_.storage_strides(view.source);
    const std::vector<size_t> axes = window_axes(view);
    for (size_t at = 0; at < param.rank() && passed; ++at) {
      const Expr declared = substitute(param.strides()[at], sizes);
      const Expr real = view.offset.defined() ? view.buffer.strides()[at] : outer[axes[at]];
      if (declared.op() == Op::stride || param.shape()[at].is_constant(1) ||
          analyzer_.proves(declared == real)) {
        continue;
      }
      throw refusal("would pass {} with stride {} where the implementation expects {}",
                    view.source.name(), to_string(real), to_string(declared))
          .with_help("give the parameter symbolic strides, and pass them to the call");
    }
  }

  /// Whether the block surely writes all of each region, as a declaration claims.
  bool fills(const std::vector<Region>& regions) {
    std::vector<Access> accesses = collect_accesses(old_.body, views_);
    std::erase_if(accesses, [](const Access& access) { return !access.write; });
    return std::all_of(regions.begin(), regions.end(), [&](const Region& region) {
      Access wanted{.buffer = region.buffer};
      for (const Range& range : region.ranges) {
        wanted.indices.push_back(wanted.loops.emplace_back(AccessLoop{Var("element"), range}).var);
      }
      return covers(analyzer_, accesses, wanted);
    });
  }

  Block implement() {
    Block block = old_;
    block.body.clear();
    std::vector<Buffer> views;
    for (const OperandWindow& window : windows_) {
      const Buffer& param = implementation_.params[views.size()].buffer;
      const Buffer plain(param.name(), param.dtype(), window.shape, window.box.buffer.scope());
      block.body.push_back(path_.back().with(view_of(window, plain, views_)));
      views.push_back(block.body.back().as<View>()->buffer);
    }
    const Substitution sizes = implementation_sizes(views);
    check_facts(implementation_, sizes);
    for (size_t at = 0; at < views.size(); ++at)
      check_strides(implementation_.params[at].buffer, *block.body[at].as<View>(), sizes);
    for (Stmt& stmt : instantiate(views, sizes)) block.body.push_back(std::move(stmt));

    BlockRegions regions = infer_regions(call_.function, old_.id);
    block.reads = block.writes = std::nullopt;
    if (fills(regions.writes)) {
      block.reads = std::move(regions.reads);
      block.writes = std::move(regions.writes);
    }
    for (const auto& [key, value] : implementation_.root.as<Block>()->annotations)
      block.annotations.set(key, value);
    return block;
  }

  /// The implementation's sizes, as a call with these views would find them.
  Substitution implementation_sizes(const std::vector<Buffer>& views) {
    Substitution sizes;
    for (const SizeSource& source : size_sources(implementation_)) {
      const Buffer& view = views[source.param];
      const Expr observed =
          source.kind == SizeSource::Kind::extent
              ? view.shape()[source.dimension]
              : make_access(Op::stride, view, {}, static_cast<int>(source.dimension));
      sizes.emplace_back(
          source.size, substitute(substitute(source.value, sizes), {{source.observed, observed}}));
    }
    for (size_t at = 0; at < views.size(); ++at) {
      const Buffer& param = implementation_.params[at].buffer;
      for (size_t axis = 0; axis < param.rank(); ++axis) {
        if (analyzer_.proves(substitute(param.shape()[axis], sizes) == views[at].shape()[axis]))
          continue;
        throw bad_argument(
            "the intrinsic's description and implementation differ in the shape of {}",
            param.name());
      }
    }
    return sizes;
  }

  Body instantiate(const std::vector<Buffer>& views, const Substitution& sizes) const {
    std::unordered_map<Buffer, Buffer> buffers;
    for (size_t at = 0; at < views.size(); ++at)
      buffers[implementation_.params[at].buffer] = views[at];
    const auto replace = [&](const Buffer& buffer) {
      Buffer& slot = buffers[buffer];
      if (slot.defined()) return slot;
      BufferInfo info = buffer.info();
      for (Expr& extent : info.shape) extent = substitute(extent, sizes);
      for (Expr& stride : info.strides) stride = substitute(stride, sizes);
      return slot = Buffer(std::move(info));
    };
    Body body = duplicate(implementation_.body());
    for (Stmt& stmt : body) {
      walk(stmt, [](const Stmt& inner) {
        if (inner.kind() != StmtKind::view || !inner.as<View>()->offset.defined()) return;
        throw Error(ErrorCode::unsupported, "an implementation's views must be windows");
      });
      stmt = substitute(map_buffers(stmt, replace), sizes);
    }
    return body;
  }

  Call& call_;
  Path path_;
  const Block& old_;
  const Function& description_;
  const Function& implementation_;
  Views views_;
  Analyzer analyzer_;  ///< Inside the block.
  Stmt actual_;
  Stmt wanted_;
  Substitution sizes_;                  ///< Of the description.
  std::vector<OperandWindow> windows_;  ///< One for each parameter.
};

const TensorIntrinsic& chosen_intrinsic(const Call& call) {
  const std::string& name = call.text("tensor_intrin");
  const auto found = call.intrinsics.find(name);
  if (found == call.intrinsics.end()) {
    throw bad_argument("there is no intrinsic \"{}\"", name)
        .with_help(
            "give it to Schedule::add_tensor_intrinsic, or define functions NAME_desc and "
            "NAME_impl; "
            "mma_sync, ldmatrix, mma_fill, wgmma and tma_load are built in");
  }
  const std::vector<Param>& described = found->second.description.params;
  const std::vector<Param>& implemented = found->second.implementation.params;
  const auto alike = [](const Param& a, const Param& b) {
    return a.buffer.defined() && b.buffer.defined() && a.buffer.dtype() == b.buffer.dtype() &&
           a.buffer.rank() == b.buffer.rank();
  };
  if (!std::equal(described.begin(), described.end(), implemented.begin(), implemented.end(),
                  alike)) {
    throw bad_argument(
        "the description and the implementation of \"{}\" must take the same tensors, and no "
        "scalar",
        name);
  }
  return found->second;
}

/// The path to the first loop of several iterations, from a statement that holds nothing else.
Path first_real_loop(Path path) {
  while (true) {
    const For* loop = path.back().as<For>();
    const Block* block = path.back().as<Block>();
    if (loop != nullptr && !loop->range.extent.is_constant(1)) return path;
    const Body* body = loop != nullptr ? &loop->body : block != nullptr ? &block->body : nullptr;
    if (body == nullptr || body->size() != 1) throw refusal("needs a nest of loops over one tile");
    path.push_back(body->front());
  }
}

/// See warp_tiles.h and tile_copy.h.
void mark_warp_instruction(Call& call, WarpInstruction instruction) {
  const Path path = first_real_loop(call.block_or_loop("block_or_loop"));
  Analyzer analyzer(call.function);
  enter_path(analyzer, path);
  const Stmt nest = as_one(simplify(analyzer, plain_loops({path.back()})));
  try {
    if (instruction == WarpInstruction::mma_sync) match_product(analyzer, nest);
    if (instruction == WarpInstruction::ldmatrix) match_load(analyzer, nest);
    if (instruction == WarpInstruction::mma_fill) match_fill(analyzer, nest);
    if (instruction == WarpInstruction::wgmma) match_group_product(analyzer, nest);
    if (instruction == WarpInstruction::tma_load) match_tile_copy(analyzer, nest);
  } catch (const Error& error) {
    throw refusal("finds that the nest differs from what {} computes", to_string(instruction))
        .with_witness(error.message())
        .with_help(error.help());
  }
  For loop = loop_at(path);
  loop.marks.instruction = instruction;
  call.replace(path, {path.back().with(std::move(loop))});
}

void tensorize(Call& call) {
  const std::string& name = call.text("tensor_intrin");
  const WarpInstruction built_in = parse_warp_instruction(name);
  if (built_in != WarpInstruction::none && !call.intrinsics.contains(name)) {
    return mark_warp_instruction(call, built_in);
  }
  const TensorIntrinsic& intrinsic = chosen_intrinsic(call);
  Path path = call.block_or_loop("block_or_loop");
  if (path.size() == 1)
    throw bad_argument("the root block cannot be tensorized; name its outermost loop");
  if (path.back().kind() == StmtKind::loop) {
    const BlockRef block = blockize_loop(call, path);
    path = require_path(call.function, block);
  }
  Tensorizer(call, std::move(path), intrinsic).run();
}

}  // namespace

std::vector<Primitive> declared_in_tensorize() {
  using enum ValueKind;
  return {
      {.name = "tensorize",
       .summary = "Replaces code that matches an intrinsic by its implementation.",
       .parameters = {{"block_or_loop", block_or_loop},
                      {"tensor_intrin", text},
                      {"preserve_unit_iters", flag, true}},
       .run = tensorize},
  };
}

}  // namespace loopwright::primitives
