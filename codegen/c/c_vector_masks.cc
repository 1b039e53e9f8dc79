// Loads and stores of only some lanes of a vector.

#include <fmt/core.h>

#include "codegen/c/c_vector_emitter.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

bool is_maskable(Type type) {
  const int bytes = size_of(type.dtype) * type.lanes;
  return (type.dtype == f32 || type.dtype == f64) && (bytes == 32 || bytes == 64);
}

/// A function that reads the lanes that a mask selects, and gives zeros for the others.
std::string masked_load_source(const std::string& name, Type type, const std::string& vector,
                               const std::string& mask) {
  const bool single = type.dtype == f32;
  const bool widest = size_of(type.dtype) * type.lanes == 64;
  const std::string instruction = fmt::format(
      fmt::runtime(
          widest ? "__builtin_ia32_loadup{0}512_mask(p, r, __builtin_ia32_cvt{1}2mask512((bits)on))"
                 : "__builtin_ia32_maskloadp{0}256((const void*)p, (bits)on)"),
      single ? 's' : 'd', single ? 'd' : 'q');
  return fmt::format(R"(static inline {0} {1}(const {2}* p, {3} on) {{
  {0} r = {{0}};
#ifdef {4}
  typedef {5} bits __attribute__((vector_size(sizeof on)));
  r = {6};
#else
  for (int i = 0; i < {7}; ++i) r[i] = on[i] ? p[i] : 0;
#endif
  return r;
}}
)",
                     vector, name, single ? "float" : "double", mask,
                     widest ? "__AVX512DQ__" : "__AVX__", single ? "int" : "long long", instruction,
                     type.lanes);
}

/// A function that writes the first `count` lanes of a vector, where there is at least one.
std::string masked_store_source(const std::string& name, Type type, const std::string& vector) {
  const bool single = type.dtype == f32;
  const bool widest = size_of(type.dtype) * type.lanes == 64;
  const std::string instruction =
      fmt::format(fmt::runtime(widest ? "__builtin_ia32_storeup{0}512_mask(p, a, (1 << count) - 1);"
                                      : "typedef {1} bits __attribute__((vector_size(32)));\n"
                                        "  const bits on = (bits){{{2}}} < ({1})count;\n"
                                        "  __builtin_ia32_maskstorep{0}256((void*)p, on, a);"),
                  single ? 's' : 'd', single ? "int" : "long long",
                  single ? "0, 1, 2, 3, 4, 5, 6, 7" : "0, 1, 2, 3");
  return fmt::format(R"(static inline void {0}({1}* p, {2} a, int64_t count) {{
#ifdef {3}
  {4}
#else
  for (int i = 0; i < count; ++i) p[i] = a[i];
#endif
}}
)",
                     name, c_type(type.dtype), vector, widest ? "__AVX512F__" : "__AVX__",
                     instruction);
}

}  // namespace

std::optional<Code> CVectorEmitter::masked_load(const Expr& choice) {
  const Expr& load = choice.operand(1);
  const Expr& otherwise = choice.operand(2);
  const Type type = choice.type();
  if (load.op() != Op::load || !otherwise.is_pure() || !is_maskable(type)) return std::nullopt;
  const std::optional<LinearLanes> linear = as_linear(offset_of(load.buffer(), load.operands()));
  if (!linear || !linear->step.is_constant(1) || !linear->base.is_pure()) return std::nullopt;

  const Type mask_type = {signed_type(size_of(type.dtype)), type.lanes};
  const Code on = mask(choice.operand(0), size_of(type.dtype));
  const std::string name = "lw_load_where_" + suffix(type);
  const std::string vector = type_name(type);
  const std::string mask_name = type_name(mask_type);
  require(name, [&] { return masked_load_source(name, type, vector, mask_name); });
  const std::vector<Code> arguments = {{"&" + element(load.buffer(), linear->base).text}, on};
  const Code loaded = c_call(name, arguments);
  if (identical(otherwise, broadcast(constant(type.dtype, 0), type.lanes))) return loaded;
  return blend(type, on, loaded, expression(otherwise));
}

std::optional<Code> CVectorEmitter::masked_gather(const Expr& choice) {
  const Expr& load = choice.operand(1);
  if (load.op() != Op::load || !choice.operand(2).is_pure()) return std::nullopt;
  const std::optional<LinearLanes> linear = as_linear(offset_of(load.buffer(), load.operands()));
  if (!linear || !linear->base.is_pure() || !linear->step.is_pure()) return std::nullopt;
  const Type type = choice.type();
  const std::string name = "lw_gather_where_" + suffix(type);
  require(name, [&] {
    return fmt::format(
        "static {0} {1}(const {2}* from, int64_t at, int64_t step, {3} on, {0} r) {{\n"
        "  for (int i = 0; i < {4}; ++i) {{\n    if (on[i]) r[i] = from[at + i * step];\n  }}\n"
        "  return r;\n}}\n",
        type_name(type), name, type_name(type.dtype),
        type_name({signed_type(size_of(type.dtype)), type.lanes}), type.lanes);
  });
  return c_call(
      name,
      std::vector{Code{name_of(load.buffer())}, expression(linear->base), expression(linear->step),
                  mask(choice.operand(0), size_of(type.dtype)), expression(choice.operand(2))});
}

bool CVectorEmitter::masked_store(const For& loop) {
  const Store* store = loop.body.size() == 1 ? loop.body[0].as<Store>() : nullptr;
  if (store == nullptr || store->value.op() != Op::load || store->value.type().lanes != 1 ||
      !loop.range.min.is_constant(0) || !loop.range.extent.is_pure()) {
    return false;
  }
  const Buffer& source = store->value.buffer();
  const int64_t lanes = source.rank() == 1 ? source.shape()[0].as_int().value_or(0) : 0;
  if (lanes * size_of(source.dtype()) != vector_bytes_) return false;
  const Type type = {source.dtype(), static_cast<int>(lanes)};
  const Expr offset = offset_of(store->buffer, store->indices);
  const Expr first = substitute(offset, {{loop.var, 0}});
  if (!is_maskable(type) || !offset_of(source, store->value.operands()).same_as(loop.var) ||
      views().owner(source) == views().owner(store->buffer) || !offset.is_pure() ||
      !analyzer().proves(offset == first + loop.var) || !analyzer().proves(loop.range.extent > 0)) {
    return false;
  }
  const std::string name = "lw_store_first_" + suffix(type);
  const std::string vector = type_name(type);
  require(name, [&] { return masked_store_source(name, type, vector); });
  const std::vector<Code> arguments = {prefix("&", element(store->buffer, first)),
                                       expression(source(ramp(0, 1, type.lanes))),
                                       expression(loop.range.extent)};
  line(c_call(name, arguments).text + ";");
  return true;
}

}  // namespace loopwright
