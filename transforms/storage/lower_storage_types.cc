// Replaces each value of a storage type by its code, and each buffer of one by bytes, so that no
// emitter computes with these types.
//
// Every earlier pass has proved its facts of elements, and packed elements share bytes. A store of
// whole bytes changes only its own elements, so it needs no care. A store of part of a byte reads
// and writes its neighbours too. Where threads make such stores to memory that they share, that
// memory is *contended*: they go through "store_bits", which is atomic. A GPU's atomics span a
// word, so there every store to it does.

#include <fmt/core.h>

#include "arith/access/facts.h"
#include "ir/instructions/intrinsic.h"
#include "ir/operators.h"
#include "transforms/detail/passes.h"
#include "transforms/loops/bodies.h"
#include "transforms/memory/layout.h"
#include "transforms/memory/uses.h"
#include "transforms/storage/bytes.h"
#include "transforms/storage/codes.h"

namespace loopwright::storage {
namespace {

bool has_storage_types(const Function& function) {
  bool found = false;
  const auto note = [&](const Expr& expr) {
    found = found || is_storage(expr.dtype()) ||
            (expr.op() == Op::address && is_storage(expr.buffer().dtype()));
  };
  walk(function.root, [&](const Stmt& stmt) {
    if (const Alloc* alloc = stmt.as<Alloc>()) found = found || is_storage(alloc->buffer.dtype());
    if (const View* view = stmt.as<View>()) found = found || is_storage(view->buffer.dtype());
    if (const Copy* copy = stmt.as<Copy>()) found = found || is_storage(copy->source.dtype());
    for_each_child(
        stmt, [&](const Expr& expr) { walk(expr, note); }, [](const Body&) {});
  });
  return found;
}

class StorageLowerer {
 public:
  explicit StorageLowerer(const Function& function)
      : function_(function), views_(function.root), bytes_(function, views_), analyzer_(function) {}

  Body run() { return bytes_.declared_in(visit(function_.body())); }

 private:
  /// A kernel, or a parallel loop that is in no other.
  struct Threads {
    bool on_gpu = false;
    std::unordered_set<Buffer> own = {};  ///< What each thread has one of.
    std::unordered_set<Buffer> contended = {};
  };

  Body visit(const Body& body) {
    return flat_map(analyzer_, body, [&](const Stmt& stmt) {
      try {
        return visit(stmt);
      } catch (Error& error) {
        throw error.at(stmt.location());
      }
    });
  }

  Body visit(const Stmt& stmt) {
    if (const Store* store = stmt.as<Store>(); store && is_storage(store->buffer.dtype())) {
      const Expr code = visit(store->value);
      return store_code(stmt, store->buffer, position(store->buffer, store->indices), code);
    }
    if (const Copy* copy = stmt.as<Copy>(); copy && is_storage(copy->source.dtype()))
      return visit_copy(stmt, *copy);
    if (const Let* let = stmt.as<Let>()) {
      const Expr value = as_stored(let->value);
      return {stmt.with(Let{bind(let->var, value), value})};
    }
    if (const View* view = stmt.as<View>(); view && is_among(view->buffer, function_.results)) {
      const std::vector<Expr> first(view->buffer.rank(), 0);
      byte_at(view->buffer, position(view->buffer, first), "the result");
    }
    if (const Alloc* alloc = stmt.as<Alloc>(); alloc && threads_) {
      if (!threads_->on_gpu || alloc->buffer.scope().kind() == Scope::Kind::local)
        threads_->own.insert(alloc->buffer);
    }
    const For* loop = stmt.as<For>();
    const bool is_launch = stmt.kind() == StmtKind::launch;
    if (!is_launch && (threads_ || loop == nullptr || loop->kind != LoopKind::parallel))
      return {visit_children(stmt)};
    std::optional<Threads> outer = std::exchange(threads_, Threads{is_launch});
    Stmt result = visit_children(stmt);
    // The accesses before the one that showed a buffer to be contended did not know of it.
    if (!threads_->contended.empty()) result = visit_children(stmt);
    threads_ = std::move(outer);
    return {result};
  }

  Stmt visit_children(const Stmt& stmt) {
    return map_children(
        stmt, [&](const Expr& expr) { return visit(expr); },
        [&](const Body& body) {
          const Analyzer::Frame frame(analyzer_);
          enter_body(analyzer_, stmt, body);
          return visit(body);
        });
  }

  /// Only a transfer touches the device, and it copies all of a dense buffer.
  Body visit_copy(const Stmt& stmt, const Copy& copy) {
    if (!bytes_.is_on_device(copy.source) && !bytes_.is_on_device(copy.destination)) {
      return visit(for_each_element(copy.source, stmt.location(), [&](const std::vector<Expr>& at) {
        return Store{copy.destination, at, copy.source.load(at)};
      }));
    }
    Body body;
    const auto as_bytes = [&](const Buffer& buffer) {
      Buffer part(buffer.name(), u8, {storage_bytes(copy.source)}, buffer.scope());
      body.push_back(stmt.with(View{part, bytes_.plain(buffer), {}, 0}));
      return part;
    };
    const Copy whole{as_bytes(copy.destination), as_bytes(copy.source)};
    body.push_back(stmt.with(whole));
    return body;
  }

  /// The code of `expr` if it is of a storage type, and otherwise its value.
  Expr visit(const Expr& expr) {
    const DType type = expr.dtype();
    const bool is_code = is_storage(type);
    switch (expr.op()) {
      case Op::constant:
        return is_code ? Expr(Scalar::from_uint(u8, expr.value().code())) : expr;
      case Op::var:
        return is_code ? codes_.at(Var::from(expr)) : expr;
      case Op::load:
        if (is_code) return load_code(expr.buffer(), position(expr.buffer(), expr.operands()));
        break;
      case Op::address:
        if (!is_storage(expr.buffer().dtype())) break;
        return address_of(
            bytes_.plain(expr.buffer()),
            {byte_at(expr.buffer(), position(expr.buffer(), expr.operands()), "a pointer into")});
      case Op::cast:
        return convert_code(type, expr.operand(0));
      case Op::reinterpret: {
        const Expr bits = as_stored(expr.operand(0));
        return make_op(Op::reinterpret, {is_code ? u8 : type, expr.type().lanes}, {&bits, 1});
      }
      case Op::broadcast:
        return broadcast(visit(expr.operand(0)), expr.type().lanes);
      case Op::let: {
        const Expr value = as_stored(expr.operand(1));
        const Var var = bind(Var::from(expr.operand(0)), value);
        return make_op(Op::let, {var, value, visit(expr.operand(2))});
      }
      default:
        if (!is_code) break;
        // Only a choice is left.
        return make_op(expr.op(), {visit(expr.operand(0)), as_stored(expr.operand(1)),
                                   as_stored(expr.operand(2))});
    }
    return map_operands(expr, [&](const Expr& operand) { return visit(operand); });
  }

  /// The same, with a code always in a byte.
  Expr as_stored(const Expr& expr) {
    return is_storage(expr.dtype()) ? cast(u8, visit(expr)) : visit(expr);
  }

  Expr convert_code(DType to, const Expr& operand) {
    Expr value = visit(operand);
    if (operand.dtype() == to) return value;
    if (is_storage(operand.dtype())) value = decode(operand.dtype(), value);
    if (is_storage(to)) return encode(to, value);
    return value.dtype() == to ? value : make_op(Op::cast, {to, value.type().lanes}, {&value, 1});
  }

  Var bind(const Var& var, const Expr& value) {
    if (!is_storage(var.dtype())) return var;
    return codes_[var] = Var(var.name(), value.type());
  }

  /// In elements, from the start of the storage. A ramp stays one.
  Expr position(const Buffer& buffer, std::span<const Expr> indices) {
    std::vector<Expr> lowered;
    for (const Expr& index : indices) lowered.push_back(visit(index));
    if (lowered.size() != 1 || lowered[0].op() != Op::ramp)
      return views_.storage_offset(buffer, std::move(lowered));
    const Expr& lanes = lowered[0];
    return ramp(views_.storage_offset(buffer, {lanes.operand(0)}),
                lanes.operand(1) * views_.storage_strides(buffer)[0], lanes.type().lanes);
  }

  /// Nothing is asked of what reads memory, since the facts do not follow writes.
  Expr simple(const Expr& index) { return index.is_pure() ? analyzer_.simplify(index) : index; }

  bool is_multiple(const Expr& index, int factor) {
    return factor == 1 || (index.is_pure() && analyzer_.proves(index % factor == 0));
  }

  Expr byte_at(const Buffer& buffer, const Expr& at, std::string_view what) {
    const int packing = packing_of(buffer.dtype());
    if (is_multiple(at, packing)) return at / packing;
    throw Error(ErrorCode::unsupported,
                fmt::format("{} {} may start inside a byte", what, buffer.name()))
        .with_help(
            fmt::format("make its offset a multiple of {} elements, or use a copy", packing));
  }

  bool is_contended(const Buffer& buffer) const {
    return threads_ && threads_->contended.contains(views_.owner(buffer));
  }

  /// How far up its byte the element at `at` lies.
  Expr shift_of(DType type, const Expr& at) {
    const int packing = packing_of(type);
    const auto bits = [&](const Expr& index) {
      return cast(i32, simple(index % packing * bits_of(type)));
    };
    if (at.op() != Op::ramp) return bits(at);
    return ramp(bits(at.operand(0)), bits(at.operand(1)), at.type().lanes) & 7;
  }

  Expr load_code(const Buffer& buffer, const Expr& position) {
    const DType type = buffer.dtype();
    if (!is_packed(type)) return bytes_.plain(buffer)(position);
    const int packing = packing_of(type);
    const Buffer& bytes = is_contended(buffer) ? bytes_.contended(buffer) : bytes_.plain(buffer);
    const auto load = [&](const Expr& at) {
      Expr byte = at.type().lanes == 1 ? simple(at / packing) : at / packing;
      if (at.op() == Op::ramp && is_multiple(at.operand(1), packing))
        byte =
            ramp(simple(at.operand(0) / packing), simple(at.operand(1) / packing), at.type().lanes);
      return cast(i32, bytes(byte)) >> shift_of(type, at) & ((1 << bits_of(type)) - 1);
    };
    return position.is_pure() ? load(position) : with_name(position, load);
  }

  Body store_code(const Stmt& stmt, const Buffer& buffer, const Expr& at, const Expr& code) {
    if (!is_packed(buffer.dtype()))
      return {stmt.with(Store{bytes_.plain(buffer), {at}, cast(u8, code)})};
    return at.type().lanes == 1 ? store_part(stmt, buffer, at, code)
                                : store_lanes(stmt, buffer, at, code);
  }

  Body store_part(const Stmt& stmt, const Buffer& buffer, Expr at, const Expr& code) {
    const DType type = buffer.dtype();
    const Var value("code", i32);
    Body body = {stmt.with(Let{value, cast(i32, code)})};
    if (!at.is_pure()) {
      const Var saved("at");
      body.push_back(stmt.with(Let{saved, std::exchange(at, saved)}));
    }
    const Expr byte = simple(at / packing_of(type));
    const Expr shift = shift_of(type, at);
    const Expr mask = constant(i32, (1 << bits_of(type)) - 1) << shift;
    if (threads_ && !threads_->own.contains(views_.owner(buffer))) {
      threads_->contended.insert(views_.owner(buffer));
      const Expr address = address_of(bytes_.contended(buffer), {byte});
      body.push_back(stmt.with(Evaluate{
          call_intrinsic(DType::none, std::string(intrinsic_for(IntrinsicKind::partial_store).name),
                         {address, mask, value << shift})}));
    } else {
      const Buffer& bytes = bytes_.plain(buffer);
      body.push_back(
          stmt.with(Store{bytes, {byte}, cast(u8, (bytes(byte) & ~mask) | value << shift)}));
    }
    return body;
  }

  /// Every lane is computed before any is stored.
  Body store_lanes(const Stmt& stmt, const Buffer& buffer, const Expr& at, const Expr& code) {
    const int lanes = at.type().lanes;
    const int packing = packing_of(buffer.dtype());
    Body body;
    const auto save = [&](const char* suffix, const Expr& values) {
      Buffer saved(buffer.name() + suffix, values.dtype(), {lanes}, "local");
      append(body, {stmt.with(Alloc{saved}), stmt.with(Store{saved, {ramp(0, 1, lanes)}, values})});
      return saved;
    };
    const Buffer codes = save("_codes", cast(u8, code));
    const bool is_linear = at.op() == Op::ramp && at.is_pure();
    Expr whole = bool_constant(false);
    if (is_linear && lanes % packing == 0 && !(is_contended(buffer) && threads_->on_gpu))
      whole = simple(at.operand(1) == 1 && at.operand(0) % packing == 0);

    Body by_lane;
    if (!whole.is_constant(1)) {
      const Var lane("lane");
      // Unrolling keeps the lanes in the registers of a GPU.
      const LoopKind kind = threads_ && threads_->on_gpu ? LoopKind::unrolled : LoopKind::serial;
      const Expr place = is_linear ? at.operand(0) + lane * at.operand(1)
                                   : to_index(save("_places", cast(i64, at))(lane));
      by_lane = {
          stmt.with(For{lane, {0, lanes}, store_part(stmt, buffer, place, codes(lane)), kind})};
    }
    if (whole.is_constant(0)) {
      append(body, std::move(by_lane));
      return body;
    }
    const int count = lanes / packing;
    const auto run = [&](const Expr& first, int step) {
      return count == 1 ? first : ramp(first, step, count);
    };
    Expr bytes = codes(run(0, packing));
    for (int part = 1; part < packing; ++part)
      bytes = bytes | codes(run(part, packing)) << part * bits_of(buffer.dtype());
    const Stmt store =
        stmt.with(Store{bytes_.plain(buffer), {run(simple(at.operand(0) / packing), 1)}, bytes});
    body.push_back(by_lane.empty() ? store : stmt.with(If{whole, {store}, std::move(by_lane)}));
    return body;
  }

  const Function& function_;
  Views views_;
  Bytes bytes_;
  Analyzer analyzer_;
  std::optional<Threads> threads_;
  std::unordered_map<Var, Var> codes_;
};

}  // namespace
}  // namespace loopwright::storage

namespace loopwright {

Function lower_storage_types(const Function& function, PassContext& /*context*/) {
  if (!storage::has_storage_types(function)) return function;
  return function.with_body(storage::StorageLowerer(function).run());
}

}  // namespace loopwright
