#include "codegen/source/emitter.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <bit>
#include <utility>

#include "ir/instructions/atomic_call.h"
#include "ir/instructions/intrinsic.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

[[noreturn]] void unsupported(std::string_view what) {
  throw Error(ErrorCode::unsupported, fmt::format("this target cannot generate code for {}", what));
}

constexpr std::string_view kStoreBitsInC =
    "const int change = (__atomic_load_n((uint8_t*)a, __ATOMIC_RELAXED) ^ c) & b;\n"
    "__atomic_fetch_xor((uint8_t*)a, change, __ATOMIC_RELAXED);";

bool is_store_of_bits(const Expr& expr) {
  return is_call_of(expr, IntrinsicKind::partial_store) && expr.operand(0).op() == Op::address;
}

void expect_lowered(DType type) {
  if (is_storage(type))
    unsupported(fmt::format("{} that was not lowered to bytes", to_string(type)));
}

template <class Table, class Key>
const std::string& declared_name(const Table& table, const Key& key) {
  const auto found = table.find(key);
  if (found != table.end()) return found->second;
  throw Error(ErrorCode::invalid_program,
              fmt::format("\"{}\" is used where it is not defined", key.name()));
}

/// The analyzer takes identical loads to be equal, which a store in between would make false.
void assume_if_pure(Analyzer& analyzer, const Expr& condition) {
  for (const Expr& part : conjuncts(condition)) {
    if (part.is_pure()) analyzer.assume(part);
  }
}

}  // namespace

DType signed_type(int bytes) { return find_dtype(DTypeKind::signed_integer, 8 * bytes); }
DType unsigned_type(int bytes) { return find_dtype(DTypeKind::unsigned_integer, 8 * bytes); }

std::string c_type(DType dtype) {
  if (dtype == DType::index) return "int64_t";
  if (dtype == boolean || is_storage(dtype)) return "uint8_t";
  if (is_half(dtype)) return "uint16_t";
  if (is_float(dtype)) return dtype == f32 ? "float" : "double";
  if (dtype == DType::handle) return "void*";
  return is_integer(dtype) ? fmt::format("{}_t", to_string(dtype)) : "void";
}

Emitter::Emitter(const Function& function, std::string qualifiers)
    : function_(function),
      qualifiers_(std::move(qualifiers)),
      views_(function.root),
      analyzer_(function) {
  if ((function.root.summary().flags & detail::Summary::kEffect) == 0) return;
  walk_exprs(function.root, [&](const Expr& expr) {
    if (is_store_of_bits(expr)) contended_.insert(expr.operand(0).buffer());
    if (expr.op() != Op::call_extern) return;
    if (!is_identifier(expr.name()) || is_keyword(expr.name())) {
      throw Error(
          ErrorCode::invalid_program,
          fmt::format("{} cannot be the name of an extern function", c_string(expr.name()).text));
    }
    names_.reserve(expr.name());
  });
}

void Emitter::statement(const Stmt& stmt) {
  if (const auto* loop = stmt.as<For>()) return serial_loop(*loop);
  if (const auto* choice = stmt.as<If>()) return branch(*choice);
  if (const auto* binding = stmt.as<Let>()) return define(binding->var, binding->value);
  if (const auto* alias = stmt.as<View>()) return view(*alias);
  if (const auto* write = stmt.as<Store>()) {
    const Expr& source = write->value;
    const Code value = source.op() == Op::load
                           ? element(source.buffer(), offset_of(source.buffer(), source.operands()))
                           : expression(source);
    return line(fmt::format("{} = {};",
                            element(write->buffer, offset_of(write->buffer, write->indices)).text,
                            value.text));
  }
  if (const auto* call = stmt.as<Evaluate>()) {
    if (call->value.has_effect()) line(expression(call->value).text + ";");
    return;
  }
  unsupported(stmt.as<Block>() != nullptr ? "a block that was not lowered" : "this statement");
}

size_t Emitter::statement_run(std::span<const Stmt> statements) {
  statement(statements.front());
  return 1;
}

void Emitter::body(const Body& statements) {
  const Analyzer::Frame frame(analyzer_);
  names_.open();
  for (std::span<const Stmt> rest = statements; !rest.empty();) {
    try {
      rest = rest.subspan(statement_run(rest));
    } catch (Error& error) {
      error.at(rest.front().location());
      throw;
    }
  }
  names_.close();
}

void Emitter::serial_loop(const For& loop, std::string_view pragma) {
  const Analyzer::Frame frame(analyzer_);
  Range range = loop.range;
  // The bounds are evaluated once, and the body may change what they read.
  for (Expr* bound : {&range.min, &range.extent}) {
    if (bound->is_pure()) continue;
    const Var saved(loop.var.name() + (bound == &range.min ? "_first" : "_count"));
    define(saved, std::exchange(*bound, saved));
  }
  const Code first = expression(range.min);
  const Code end = expression(range.min + range.extent);
  names_.open();
  const std::string& name = declare(loop.var);
  if (!pragma.empty()) line(pragma);
  open(fmt::format("for ({} {} = {}; {}; ++{})", type_name(DType::index), name, first.text,
                   infix({name}, "<", end).text, name));
  analyzer_.bind(loop.var, range);
  body(loop.body);
  close();
  names_.close();
}

void Emitter::define(const Var& var, const Expr& value) {
  const Code code = expression(value);
  const std::string type = type_name(var.type());
  line(var.dtype() == DType::handle
           ? fmt::format("{} {} = (void*){};", type, declare(var), code.at_least(Binding::unary))
           : fmt::format("const {} {} = {};", type, declare(var), code.text));
  if (value.is_pure() && var.type() == Type()) analyzer_.define(var, value);
}

void Emitter::branch(const If& branch) {
  open(fmt::format("if ({})", expression(branch.condition).text));
  {
    const Analyzer::Frame frame(analyzer_);
    assume_if_pure(analyzer_, branch.condition);
    body(branch.then_body);
  }
  if (!branch.else_body.empty()) {
    --indent_;
    open("} else");
    const Analyzer::Frame frame(analyzer_);
    assume_if_pure(analyzer_, !branch.condition);
    body(branch.else_body);
  }
  close();
}

void Emitter::view(const View& view) {
  const std::string type = type_name(view.buffer.dtype()) + "*";
  const Expr offset = view.offset.defined() ? view.offset : [&] {
    std::vector<Expr> corner;
    for (const Range& range : view.window) corner.push_back(range.min);
    return offset_of(view.source, corner);
  }();
  const Buffer& base = view.offset.defined() ? views_.owner(view.source) : view.source;
  if (offset.is_constant(0) && base.dtype() == view.buffer.dtype() &&
      base.name() == view.buffer.name()) {
    buffer_names_[view.buffer] = std::string(name_of(base));
    return;
  }
  Code address = c_cast(type, {name_of(base)});
  if (!offset.is_constant(0))
    address = infix(address, "+", expression(offset / packing_of(view.buffer.dtype())));
  line(fmt::format("{} {} = {};", type, declare(view.buffer), address.text));
}

Code Emitter::expression(const Expr& expr) {
  expect_lowered(expr.dtype());
  if (expr.type().lanes > 1) unsupported(fmt::format("a vector {}", op_info(expr.op()).name));
  switch (expr.op()) {
    case Op::constant:
      return literal(expr.value());
    case Op::string:
      return c_string(expr.name());
    case Op::var:
      return {name_of(Var::from(expr))};
    case Op::load:
      return load(expr);
    case Op::address:
      return prefix("&", element(expr.buffer(), offset_of(expr.buffer(), expr.operands())));
    case Op::pointer:
      return prefix("&", element(expr.buffer(), expr.operand(0)));
    case Op::stride:
      return expression(views_.storage_strides(expr.buffer())[expr.value().as_int()]);
    case Op::cast: {
      const Expr& from = expr.operand(0);
      const Code result = conversion(expr.dtype(), from.dtype(), expression(from));
      const bool cuts = is_integer(from.dtype()) && size_of(from.dtype()) > size_of(expr.dtype());
      return cuts ? loaded(expr.dtype(), result) : result;
    }
    case Op::reinterpret:
      return bit_cast(expr.dtype(), expr.operand(0).dtype(), expression(expr.operand(0)));
    case Op::select:
    case Op::if_then_else: {
      const std::vector<Code> operands = expressions(expr.operands());
      return ternary(operands[0], operands[1], operands[2]);
    }
    case Op::let:
      return let(expr);
    case Op::floordiv:
    case Op::floormod:
    case Op::truncdiv:
    case Op::truncmod:
      return division(expr);
    case Op::call_extern:
      return extern_call(expr);
    case Op::intrinsic:
      if (is_store_of_bits(expr)) {
        return helper("lw_store_bits", DType::none, std::vector<Type>{DType::handle, i32, i32},
                      expressions(expr.operands()), [] { return std::string(kStoreBitsInC); });
      }
      if (const std::optional<AtomicCall> update = AtomicCall::of(expr)) {
        const DType type = update->operand.dtype();
        return helper(fmt::format("lw_atomic_{}_{}", op_info(update->op).name, suffix(type)),
                      DType::none, std::vector<Type>{DType::handle, type},
                      expressions(expr.operands().first(2)),
                      [&] { return atomic_update(update->op, type); });
      }
      unsupported(fmt::format("the intrinsic \"{}\"", expr.name()));
    default:
      return operation(expr.op(), expr.operand(0).dtype(), expressions(expr.operands()));
  }
}

std::vector<Code> Emitter::expressions(std::span<const Expr> exprs) {
  std::vector<Code> codes;
  codes.reserve(exprs.size());
  for (const Expr& expr : exprs) codes.push_back(expression(expr));
  return codes;
}

Code Emitter::load(const Expr& expr) {
  const Code place = element(expr.buffer(), offset_of(expr.buffer(), expr.operands()));
  if (!is_contended(expr.buffer())) return loaded(expr.dtype(), place);
  return helper("lw_load_bits", u8, std::vector<Type>{DType::handle},
                std::vector{c_cast("void*", prefix("&", place))}, [&] { return contended_load(); });
}

std::string Emitter::contended_load() {
  return "return __atomic_load_n((uint8_t*)a, __ATOMIC_RELAXED);";
}

std::string Emitter::atomic_update(Op op, DType type) {
  if (is_integer(type) && op != Op::mul && op != Op::min && op != Op::max) {
    return fmt::format("__atomic_fetch_{}(({}*)a, b, __ATOMIC_RELAXED);",
                       op == Op::add ? "add" : op_info(op).name.substr(std::size("bit")),
                       c_type(type));
  }
  return fmt::format(
      "{0} old, next;\n__atomic_load(({0}*)a, &old, __ATOMIC_RELAXED);\ndo next = {1};\n"
      "while (!__atomic_compare_exchange(({0}*)a, &old, &next, 1, __ATOMIC_RELAXED, "
      "__ATOMIC_RELAXED));",
      c_type(type), operation(op, type, {{"old"}, {"b"}}).text);
}

/// The value is assigned in place, since it may be under a condition that guards its loads.
Code Emitter::let(const Expr& expr) {
  const Var var = Var::from(expr.operand(0));
  const Code value = expression(expr.operand(1));
  const std::string name = declare(var);
  line(fmt::format("{} {};", type_name(var.type()), name));
  const Code result = expression(expr.operand(2));
  return {fmt::format("({} = {}, {})", name, value.text, result.text), Binding::primary,
          result.is_int};
}

/// Uses the operators of C where they are proved to mean the same.
Code Emitter::division(const Expr& expr) {
  const Expr& a = expr.operand(0);
  const Expr& b = expr.operand(1);
  const bool quotient = expr.op() == Op::floordiv || expr.op() == Op::truncdiv;
  const bool floors = expr.op() == Op::floordiv || expr.op() == Op::floormod;
  const bool is_index = expr.dtype() == DType::index;
  const int64_t divisor = b.as_int().value_or(0);
  std::vector<Code> operands = expressions(expr.operands());
  if (floors && is_index && divisor > 0 && std::has_single_bit(static_cast<uint64_t>(divisor))) {
    const int64_t right = quotient ? std::countr_zero(static_cast<uint64_t>(divisor)) : divisor - 1;
    if (operands[0].is_int) operands[0] = c_cast(type_name(DType::index), operands[0]);
    return infix(operands[0], quotient ? ">>" : "&", expression(right));
  }
  if (is_index && (divisor > 0 || analyzer_.proves(b > 0)) &&
      (!floors || analyzer_.proves(a >= 0))) {
    if (operands[0].is_int && operands[1].is_int)
      operands[0] = c_cast(type_name(DType::index), operands[0]);
    return infix(operands[0], quotient ? "/" : "%", operands[1]);
  }
  return operation(expr.op(), expr.dtype(), std::move(operands));
}

Expr Emitter::offset_of(const Buffer& buffer, std::span<const Expr> indices) const {
  const std::vector<Expr> strides = views_.storage_strides(buffer);
  return indices.size() == 1 && strides[0].is_constant(1) ? indices[0]
                                                          : flat_offset(indices, strides);
}

Code Emitter::element(const Buffer& buffer, const Expr& offset) {
  expect_lowered(buffer.dtype());
  return {fmt::format("{}[{}]", name_of(buffer), expression(offset).text)};
}

std::string Emitter::type_name(Type type) {
  if (type.lanes > 1) unsupported("the type " + to_string(type));
  return c_type(concrete(type.dtype));
}

std::string Emitter::suffix(Type type) const {
  const std::string scalar(info_of(concrete(type.dtype)).brief);
  return type.lanes > 1 ? fmt::format("{}x{}", scalar, type.lanes) : scalar;
}

void Emitter::line(std::string_view text) {
  if (!text.empty()) output_.append(2 * static_cast<size_t>(indent_), ' ').append(text);
  output_ += '\n';
}

void Emitter::open(std::string_view header) {
  line(header.empty() ? "{" : std::string(header) + " {");
  ++indent_;
}

void Emitter::close(std::string_view closer) {
  --indent_;
  line(closer);
}

std::string Emitter::capture(Callback<void()> emit) {
  std::string outer = std::exchange(output_, {});
  const int outer_indent = std::exchange(indent_, 0);
  emit();
  indent_ = outer_indent;
  return std::exchange(output_, std::move(outer));
}

void Emitter::require(const std::string& key, Callback<std::string()> text) {
  if (!required_.insert(key).second) return;
  const std::string definition = text();
  prelude_ += definition;
}

Code Emitter::helper(const std::string& name, Type result, std::span<const Type> params,
                     std::span<const Code> arguments, Callback<std::string()> statements) {
  require(name, [&] {
    std::vector<Code> declared;
    for (const Type& param : params)
      declared.push_back({fmt::format("{} {}", type_name(param), "abc"[declared.size()])});
    const std::string header =
        fmt::format("{} {} {}", qualifiers_, type_name(result), c_call(name, declared).text);
    const std::string text = statements();
    if (text.find('\n') == std::string::npos && header.size() + text.size() < 96)
      return fmt::format("{} {{ {} }}\n", header, text);
    return fmt::format("{} {{\n  {}\n}}\n", header, absl::StrReplaceAll(text, {{"\n", "\n  "}}));
  });
  return c_call(name, arguments);
}

Code Emitter::helper(std::string_view stem, Type type, std::span<const Code> arguments,
                     Callback<std::string()> statements) {
  const std::vector<Type> params(arguments.size(), type);
  return helper(fmt::format("lw_{}_{}", stem, suffix(type)), type, params, arguments, statements);
}

const std::string& Emitter::declare(const Var& var) {
  return var_names_[var] = names_.fresh(var.name());
}
const std::string& Emitter::declare(const Buffer& buffer) {
  return buffer_names_[buffer] = names_.fresh(buffer.name());
}
const std::string& Emitter::name_of(const Var& var) const { return declared_name(var_names_, var); }
const std::string& Emitter::name_of(const Buffer& buffer) const {
  return declared_name(buffer_names_, buffer);
}

}  // namespace loopwright
