#pragma once

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "ir/function.h"
#include "ir/operators.h"

namespace loopwright {

/// Makes functions that pass the verifier and mean nothing, from every construct of the IR.
class RandomIr {
 public:
  explicit RandomIr(uint64_t seed) : random_(seed) {}

  Function function() {
    Function out{.name = name(), .annotations = annotations()};
    const Var n("n", DType::index, chance(2) ? i32 : i64);
    const Var k("for", DType::index);
    const Var scale("scale.0", f32);
    const Var count("count", i32);
    sizes_ = {n, k};
    vars_ = {n, k, scale, count};
    out.sizes = chance(2) ? std::vector{n, k} : std::vector{k, n};
    buffers_ = {Buffer("T", f32, {n, 4}), Buffer("T_", i32, {to_index(count)}), buffer("größe")};
    out.params = {buffers_[0], k, buffers_[1], scale, buffers_[2], count};
    if (chance(2)) out.facts = {n % 4 == 0, scale > 0.5};
    Block root{.name = "root", .body = statements(3, false)};
    if (chance(4)) root.annotations = annotations();
    if (chance(4)) root.reads = regions();
    if (chance(4)) root.writes = regions();
    root.trusted = chance(8);
    if (chance(2)) {
      out.results = {buffer(name())};
      root.body.push_back(Alloc{out.results[0]});
    }
    out.root = std::move(root);
    return out;
  }

 private:
  int below(size_t count) { return static_cast<int>(random_() % count); }
  bool chance(int one_in) { return below(one_in) == 0; }
  template <class T>
  T pick(const std::vector<T>& items) {
    return items[below(items.size())];
  }
  template <class Make>
  auto several(size_t count, Make make) {
    std::vector<decltype(make())> items;
    while (items.size() < count) items.push_back(make());
    return items;
  }

  std::string name() {
    return pick<std::string>({"i", "i", "i_1", "n", "T", "root", "", "2x", "a b", "if", "range",
                              "ü", "q\"\\\n", "min", "True", "tir", "T__handle", "$float"});
  }
  DType dtype() {
    std::vector<DType> types;
    for (const DTypeInfo& info : kDTypes) {
      if (is_data(info.type) && !info.is_storage) types.push_back(info.type);
    }
    return types[below(static_cast<int>(types.size()))];
  }
  DType value_type() { return chance(2) ? pick<DType>({DType::index, i32, i64}) : dtype(); }

  Attribute attribute(int depth) {
    const auto inner = [&] { return attribute(depth - 1); };
    switch (below(depth > 0 ? 7 : 5)) {
      case 0:
        return chance(2) ? Attribute() : Attribute(chance(2));
      case 1:
        return static_cast<int64_t>(random_());
      case 2:
        return pick<double>({1.0, -0.0, 1e300, 0.1, -HUGE_VAL});
      case 5:
        return Attribute::list(several(below(3), inner));
      case 6:
        return chance(2) ? Attribute::dict({"b", "a"}, several(2, inner))
                         : Attribute::dict({name()}, {inner()});
      default:
        return name();
    }
  }

  Annotations annotations() {
    Annotations out;
    while (chance(3)) out.set(name(), attribute(2));
    return out;
  }

  Buffer buffer(std::string hint) {
    const auto extent = [&] {
      return chance(2) ? Expr(1 + below(9)) : pick(sizes_) * 2 + below(2);
    };
    BufferInfo info{std::move(hint), dtype(), several(below(3), extent)};
    info.scope = pick<std::string>({"global", "shared.dyn", "local", "my \"sram\""});
    if (chance(4)) info.strides = several(info.shape.size(), extent);
    if (chance(4)) info.alignment = 16;
    if (chance(4) && !info.shape.empty()) info.stride_alignments = {{0, 32, 8}};
    if (chance(4)) info.swizzle = {3, 3, 4};
    return Buffer(std::move(info));
  }

  Expr constant_of(DType type) {
    if (type == boolean) return bool_constant(chance(2));
    if (chance(2)) return constant(type, below(7) - 3);
    if (chance(4)) return Expr(chance(2) ? Scalar::lowest(type) : Scalar::highest(type));
    const uint64_t bits = random_();
    if (is_float(type) && chance(4))
      return Expr(Scalar::from_float(type, pick<double>({NAN, -NAN, HUGE_VAL, -0.0})));
    return Expr(is_float(type) ? Scalar::load(type, &bits).cast(type)
                               : Scalar::from_uint(type, bits));
  }

  Expr leaf(Type type) {
    for (int attempt = 0; attempt < 3; ++attempt) {
      if (Expr var = pick(vars_); var.type() == type) return var;
    }
    return broadcast(constant_of(type.dtype), type.lanes);
  }

  std::vector<Expr> indices(const Buffer& of, int lanes, int depth) {
    std::vector<Expr> list = several(of.rank(), [&] { return expr(DType::index, depth); });
    if (lanes > 1) list.back() = expr({DType::index, lanes}, depth);
    return list;
  }

  Expr argument(int depth) {
    const Buffer of = pick(buffers_);
    switch (below(5)) {
      case 0:
        return make_string(name());
      case 1:
        return make_access(Op::address, of, indices(of, 1, depth));
      case 2:
        return make_access(Op::pointer, of, several(2, [&] { return expr(DType::index, 0); }),
                           below(4));
      case 3:
        return pointer_to(of, chance(2) ? 0 : pick(sizes_) + 1);
      default:
        return expr(value_type(), depth);
    }
  }

  /// Any operator that gives `type`; those that do not fit throw, and are tried again.
  Expr operation(Type type, int depth) {
    const auto op = static_cast<Op>(below(static_cast<int>(chance(2) ? Op::isnan : Op::intrinsic)));
    const OpInfo& info = op_info(op);
    const Buffer of = pick(buffers_);
    const auto operands = [&](Type each, int count) {
      return several(count, [&] { return expr(each, depth); });
    };
    switch (op) {
      case Op::load:
        return make_access(op, of, indices(of, of.rank() > 0 ? type.lanes : 1, depth));
      case Op::stride:
        return make_access(op, of, {}, below(2));
      case Op::cast:
      case Op::reinterpret:
        return make_op(op, type, operands({value_type(), type.lanes}, 1));
      case Op::ramp:
      case Op::broadcast:
        return make_op(op, type, operands(type.dtype, info.arity));
      case Op::select:
      case Op::if_then_else:
        return make_op(op, {expr(boolean, depth), expr(type, depth), expr(type, depth)});
      case Op::call_extern:
        return make_call(op, type, name(), several(below(4), [&] { return argument(depth); }));
      case Op::let:
        return let(type, depth);
      default:
        break;
    }
    const bool test = info.group == OpClass::comparison || info.group == OpClass::float_test;
    const Type each = test ? Type(value_type(), type.lanes) : type;
    // Trying leaves first keeps a misfit cheap.
    const Expr trial = make_op(op, several(std::max(info.arity, 0), [&] { return leaf(each); }));
    return trial.type() == type ? make_op(op, operands(each, info.arity)) : trial;
  }

  Expr let(Type type, int depth) {
    const Expr value = expr(value_type(), depth);
    const Var var(name(), value.type());
    vars_.push_back(var);
    const Expr inner = expr(type, depth);
    vars_.pop_back();
    return make_op(Op::let, {var, value, inner});
  }

  Expr expr(Type type, int depth) {
    while (depth > 0 && !chance(12)) {
      try {
        if (Expr made = operation(type, depth - 1); made.type() == type) return made;
      } catch (const Error&) {
        continue;
      }
    }
    return leaf(type);
  }

  Expr index() { return expr(DType::index, below(3)); }
  Range range() { return {chance(2) ? 0 : index(), index()}; }
  Var bind(Type type = DType::index) { return vars_.emplace_back(name(), type); }

  std::vector<Region> regions() {
    return several(below(3), [&] {
      const Buffer of = pick(buffers_);
      return Region{of, several(of.rank(), [&] { return range(); })};
    });
  }

  For loop(int depth, bool kernel) {
    For out{.range = range(),
            .kind = static_cast<LoopKind>(chance(2) ? 0 : below(5)),
            .annotations = annotations()};
    if (out.kind == LoopKind::thread_bound) out.thread = static_cast<Thread>(1 + below(9));
    out.var = bind();
    loops_.push_back({out.var, out.range, out.var});
    out.body = statements(depth, kernel);
    loops_.pop_back();
    return out;
  }

  Block block(int depth, bool kernel) {
    Block out{.name = name(), .trusted = chance(5), .annotations = annotations()};
    if (chance(2)) out.predicate = expr(boolean, 2);
    out.iters = several(below(4), [&] {
      return loops_.empty() || chance(3) ? BlockIter{{}, range(), index()} : pick(loops_);
    });
    for (BlockIter& iter : out.iters)
      iter = {bind(), iter.domain, iter.binding, static_cast<IterKind>(below(3))};
    if (chance(2)) out.reads = regions();
    if (chance(2)) out.writes = regions();
    if (chance(3)) out.init = statements(0, kernel);
    out.body = statements(depth, kernel);
    return out;
  }

  Launch launch(int depth) {
    Launch out{name(), {{Thread::block_y, {}, index()}, {Thread::thread_x, {}, index()}}};
    out.axes.resize(below(3));
    for (LaunchAxis& axis : out.axes) axis.var = bind();
    out.body = statements(depth, true);
    return out;
  }

  View view() {
    const Buffer source = pick(buffers_);
    if (chance(2)) return {buffer(name()), source, {}, pick(sizes_) + index()};
    const std::vector<Range> window = several(source.rank(), [&] {
      return Range{index(), pick(sizes_)};
    });
    std::vector<Expr> shape;
    for (const Range& each : window) shape.push_back(each.extent);
    return {Buffer(name(), source.dtype(), shape, chance(2) ? source.scope() : Scope()), source,
            window};
  }

  void add_simple(Body& out, bool kernel) {
    const Buffer of = pick(buffers_);
    const int lanes = of.rank() > 0 && chance(3) ? 4 : 1;
    switch (below(8)) {
      case 0:
        return out.push_back(
            Evaluate{chance(2) ? call_intrinsic(DType::none, "sync_threads") : expr(i32, 1)});
      case 1:
        return out.push_back(Evaluate{make_call(Op::call_extern, DType::none, name(),
                                                several(3, [&] { return argument(1); }))});
      case 2: {
        const Expr value = expr({value_type(), lanes}, 2);
        return out.push_back(Let{bind(value.type()), value});
      }
      case 3:
        return out.push_back(Alloc{buffers_.emplace_back(buffer(name()))});
      case 4:
        buffers_.push_back(out.emplace_back(view()).as<View>()->buffer);
        return;
      case 5: {
        const Buffer twin(of.info());
        out.push_back(Alloc{twin, static_cast<Storage>(kernel ? 0 : below(3))});
        const bool heap = out.back().as<Alloc>()->storage != Storage::scoped;
        out.push_back(Copy{twin, of});
        if (heap) out.push_back(Free{twin});
        return;
      }
      default:
        return out.push_back(Store{of, indices(of, lanes, 2), expr({of.dtype(), lanes}, 3)});
    }
  }

  Body statements(int depth, bool kernel) {
    const size_t vars = vars_.size();
    const size_t buffers = buffers_.size();
    Body out;
    for (int count = below(4); count > 0; --count) {
      const size_t before = vars_.size();
      const int kind = depth > 0 ? below(8) : 7;
      if (kind < 3) out.push_back(loop(depth - 1, kernel));
      if (kind == 3 || (kind == 4 && kernel)) out.push_back(block(depth - 1, kernel));
      if (kind == 4 && !kernel) out.push_back(launch(depth - 1));
      if (kind == 5)
        out.push_back(
            If{expr(boolean, 2), statements(depth - 1, kernel), statements(depth - 1, kernel)});
      vars_.resize(before);
      if (kind > 5) add_simple(out, kernel);
    }
    vars_.resize(vars);
    buffers_.resize(buffers);
    return out;
  }

  std::mt19937_64 random_;
  std::vector<Var> sizes_;
  std::vector<Var> vars_;
  std::vector<Buffer> buffers_;
  std::vector<BlockIter> loops_;  ///< An iterator that remaps each loop around.
};

}  // namespace loopwright
