// The block runs over larger domains, on padded copies. A new spatial point computes an element
// that is never copied out, and a new step of a reduction adds a product of zeros.

#include <algorithm>

#include "ir/text.h"
#include "schedule/legality/block_nest.h"
#include "schedule/legality/lookup.h"
#include "schedule/legality/plain_nest.h"
#include "schedule/rewrite/buffer_swap.h"
#include "schedule/script/call.h"

namespace loopwright::primitives {
namespace {

class EinsumPadding {
 public:
  explicit EinsumPadding(Call& call)
      : call_(call),
        path_(call.block("block")),
        nest_(call.function, path_, require_plain_nest(call.function, path_)),
        old_(nest_.block()),
        block_(old_),
        analyzer_(call.function) {}

  void run() {
    if (!widen_domains()) return;
    check_shape();
    block_.reads = block_.writes = std::nullopt;
    for (Body* body : {&block_.init, &block_.body}) {
      if (body->empty()) continue;
      Stmt& stmt = body->front();
      const Expr value = rewrite(stmt.as<Store>()->value, [&](const Expr& node) {
        return node.op() == Op::load ? padded(node) : node;
      });
      const Expr target = padded(output_);
      stmt = stmt.with(
          Store{target.buffer(), {target.operands().begin(), target.operands().end()}, value});
    }
    Body made;
    std::vector<Buffer> temporaries;
    for (const auto& [element, buffer] : copies_) {
      temporaries.push_back(buffer);
      if (!identical(element, output_)) made.push_back(copy_in(element, buffer));
    }
    made.push_back(widened_loops());
    if (is_padded(output_)) made.push_back(copy_out(padded(output_).buffer()));
    replace_and_allocate(call_, nest_.path_to_top(), made, temporaries);
  }

 private:
  /// Returns whether any domain grows.
  bool widen_domains() {
    const std::vector<int64_t> padding = call_.integers("padding");
    if (padding.size() != old_.iters.size() ||
        std::any_of(padding.begin(), padding.end(), [](int64_t factor) { return factor < 1; })) {
      throw bad_argument(
          "`padding` must have a positive number for each of the block's {} iterators",
          old_.iters.size());
    }
    for (size_t at = 0; at < padding.size(); ++at) {
      Range& domain = block_.iters[at].domain;
      if (analyzer_.proves(domain.extent % padding[at] == 0)) continue;
      if (!domain.min.is_constant(0) || !analyzer_.proves(domain.extent >= 0)) {
        throw refusal("needs the domain of {} to start at 0", old_.iters[at].var.name());
      }
      domain.extent = ceildiv(domain.extent, padding[at]) * padding[at];
      grown_.push_back(at);
    }
    return !grown_.empty();
  }

  bool is_padded(const Expr& expr) const {
    return std::any_of(grown_.begin(), grown_.end(),
                       [&](size_t at) { return uses(expr, old_.iters[at].var); });
  }

  /// What an index of `element` ranges over, with the iterators of `block`.
  Range range_of(const Block& block, const Expr& index, const Expr& element) const {
    if (is_fixed_in_call(call_.function, index)) return {index, 1};
    for (const BlockIter& iter : block.iters) {
      if (index.same_as(iter.var)) return iter.domain;
    }
    throw refusal("needs bare iterators or constants for indices, unlike {}", to_string(element))
        .with_help("apply reindex to the buffer first");
  }

  /// Whether `term` is exactly 0 where the iterator is in its padding. A float factor that is not
  /// padded there might be infinite.
  static bool vanishes(const Expr& term, const Var& iterator) {
    if (term.op() == Op::load) return uses(term, iterator);
    if (term.op() == Op::cast || term.op() == Op::neg) return vanishes(term.operand(0), iterator);
    if (term.op() != Op::mul) return false;
    const auto harmless = [&](const Expr& factor) {
      return !is_float(factor.dtype()) || vanishes(factor, iterator) ||
             (factor.op() == Op::constant && factor.value().as_float() * 0 == 0);
    };
    return (vanishes(term.operand(0), iterator) && harmless(term.operand(1))) ||
           (vanishes(term.operand(1), iterator) && harmless(term.operand(0)));
  }

  void check_shape() {
    const auto element_of = [&](const Body& body) {
      const Store* store = body.size() == 1 ? body[0].as<Store>() : nullptr;
      if (store == nullptr || store->value.has_effect()) {
        throw refusal("needs block \"{}\" to be one store, with an init if it reduces", old_.name);
      }
      return store->buffer.load(store->indices);
    };
    output_ = element_of(old_.body);
    const auto reduces = [](const BlockIter& iter) { return iter.kind == IterKind::reduce; };
    const bool reduction = std::any_of(old_.iters.begin(), old_.iters.end(), reduces);
    bool plain = reduction ? identical(element_of(old_.init), output_) : old_.init.empty();
    for (const BlockIter& iter : old_.iters) {
      const auto is_it = [&](const Expr& index) { return index.same_as(iter.var); };
      const auto count = std::count_if(output_.operands().begin(), output_.operands().end(), is_it);
      plain =
          plain && (reduces(iter) ? count == 0 : count == 1 || iter.domain.extent.is_constant(1));
    }
    const Views views(call_.function.root);
    for (const Body* body : {&old_.init, &old_.body}) {
      if (body->empty()) continue;
      walk(body->front().as<Store>()->value, [&](const Expr& node) {
        if (!node.buffer().defined() || views.owner(node.buffer()) != views.owner(output_.buffer()))
          return;
        plain = plain && reduction && body == &old_.body && identical(node, output_);
      });
    }
    if (!plain)
      throw refusal("needs each point of block \"{}\" to compute one element anew", old_.name);
    for (const size_t at : grown_) {
      const BlockIter& iter = old_.iters[at];
      if (reduces(iter)) {
        check_adds_zero(iter.var);
      } else if (!uses(output_, iter.var)) {
        throw refusal("would have the padding of {} overwrite {}", iter.var.name(),
                      to_string(output_))
            .with_help(fmt::format("give {} a padding of 1", iter.var.name()));
      }
    }
  }

  void check_adds_zero(const Var& iterator) const {
    const Expr& value = old_.body[0].as<Store>()->value;
    const auto adds = [&](size_t sum) {
      return identical(value.operand(sum), output_) && vanishes(value.operand(1 - sum), iterator);
    };
    if (value.op() == Op::add && (adds(0) || adds(1))) return;
    throw refusal("would change the result of block \"{}\"", old_.name)
        .with_witness(fmt::format("with zeros in the padding of {}, {} may differ from {}",
                                  iterator.name(), to_string(value), to_string(output_)))
        .with_help(fmt::format("give {} a padding of 1", iterator.name()));
  }

  /// The element in the padded copy of its buffer, if it needs one.
  Expr padded(const Expr& element) {
    if (!is_padded(element)) return element;
    std::vector<Expr> shape;
    std::vector<Expr> indices;
    for (const Expr& index : element.operands()) {
      const Range range = range_of(block_, index, element);
      shape.push_back(range.extent);
      indices.push_back(identical(index, range.min) ? 0 : index - range.min);
    }
    for (const auto& [known, buffer] : copies_) {
      if (identical(known, element)) return buffer.load(indices);
    }
    const Buffer& source = element.buffer();
    const auto earlier = std::count_if(copies_.begin(), copies_.end(), [&](const auto& copy) {
      return copy.first.buffer() == source;
    });
    const std::string name =
        source.name() + (earlier == 0 ? "_pad" : fmt::format("_pad_{}", earlier));
    copies_.emplace_back(element, Buffer(name, source.dtype(), std::move(shape), source.scope()));
    return copies_.back().second.load(indices);
  }

  static std::vector<Expr> add_axes(Block& block, std::span<const Expr> shape) {
    std::vector<Expr> axes;
    for (const Expr& extent : shape) {
      axes.push_back(add_plain_iter(block, fmt::format("v{}", axes.size()),
                                    fmt::format("i{}", axes.size()), {0, extent}));
    }
    return axes;
  }

  Stmt copy_in(const Expr& element, const Buffer& copy) {
    Block block{.name = copy.name()};
    const std::vector<Expr> axes = add_axes(block, copy.shape());
    Expr real = bool_constant(true);
    std::vector<Expr> indices;
    for (size_t at = 0; at < axes.size(); ++at) {
      const Range range = range_of(old_, element.operand(at), element);
      const Range held = {0, element.buffer().shape()[at]};
      indices.push_back(range.min + axes[at]);
      if (is_padded(element.operand(at))) real = real && axes[at] < range.extent;
      // The block may guard its read.
      if (!analyzer_.proves(range.min >= 0 && range.min + range.extent <= held.extent)) {
        real = real && in_range(indices.back(), held);
      }
    }
    const Expr value =
        if_then_else(real, element.buffer().load(indices), constant(copy.dtype(), 0));
    block.body = {Store{copy, axes, value}};
    return in_plain_loops(path_.back().with(std::move(block)));
  }

  Stmt copy_out(const Buffer& copy) const {
    std::vector<Expr> shape;
    for (const Expr& index : output_.operands()) {
      shape.push_back(range_of(old_, index, output_).extent);
    }
    Block block{.name = copy.name()};
    const std::vector<Expr> axes = add_axes(block, shape);
    std::vector<Expr> indices;
    for (const Expr& index : output_.operands()) {
      indices.push_back(range_of(old_, index, output_).min + axes[indices.size()]);
    }
    block.body = {Store{output_.buffer(), indices, copy.load(axes)}};
    return in_plain_loops(path_.back().with(std::move(block)));
  }

  Stmt widened_loops() {
    std::vector<For> unit_loops;
    for (const size_t at : grown_) {
      BlockIter& iter = block_.iters[at];
      if (nest_.varies(iter.binding)) continue;
      iter.binding = unit_loops.emplace_back(For{Var(fmt::format("i{}", at)), iter.domain}).var;
    }
    Stmt made = path_.back().with(block_);
    for (For& loop : unit_loops) {
      loop.body = {made};
      made = made.with(std::move(loop));
    }
    for (auto stmt = nest_.loops().rbegin(); stmt != nest_.loops().rend(); ++stmt) {
      For loop = *stmt->as<For>();
      for (const BlockIter& iter : block_.iters) {
        if (iter.binding.same_as(loop.var)) loop.range = iter.domain;
      }
      loop.body = {made};
      made = stmt->with(std::move(loop));
    }
    return made;
  }

  Call& call_;
  Path path_;
  BlockNest nest_;
  const Block& old_;
  Block block_;
  Analyzer analyzer_;
  std::vector<size_t> grown_;
  Expr output_;
  std::vector<std::pair<Expr, Buffer>> copies_;  ///< Elements of the old buffers, and their copies.
};

void pad_einsum(Call& call) { EinsumPadding(call).run(); }

}  // namespace

std::vector<Primitive> declared_in_pad_einsum() {
  using enum ValueKind;
  return {
      {.name = "pad_einsum",
       .summary = "Pads each iterator of a contraction to a multiple of `padding`.",
       .parameters = {{"block", block}, {"padding", integers}},
       .run = pad_einsum},
  };
}

}  // namespace loopwright::primitives
