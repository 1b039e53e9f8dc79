// What the emitter does differently for a machine with no operating system: plain C99, temporaries
// in arenas, and 32-bit indices where they are proved to fit.

#include <fmt/core.h>

#include "codegen/c/c_function_emitter.h"
#include "codegen/cuda/index_width.h"
#include "ir/analysis/written.h"
#include "transforms/memory/layout.h"

namespace loopwright {
namespace {

constexpr std::string_view kFreestandingPreamble = R"(#include <stdint.h>

// An arena holds one type after another, so a compiler must not tell accesses apart by their types.
#ifdef __GNUC__
#define LW_ALIAS __attribute__((may_alias))
#else
#define LW_ALIAS
#endif
// No multiply-add is to be fused, and GCC is not to make a call of memmove of a loop. GCC 12 gives
// wrong values when it turns neighbouring guarded loads into masked vector loads.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off", "no-tree-loop-distribute-patterns", "no-tree-loop-if-convert")
#else
#pragma STDC FP_CONTRACT OFF
#endif

typedef struct {{ uint8_t* arenas[{}]; int* failed_site; }} lw_runtime;
static const char* lw_message = "";
)";

constexpr std::string_view kSpansMeet =
    R"(static int lw_meet(const void* a, int64_t a_bytes, const void* b, int64_t b_bytes) {
  return a_bytes > 0 && b_bytes > 0 && ((uintptr_t)b - (uintptr_t)a < (uintptr_t)a_bytes ||
                                        (uintptr_t)a - (uintptr_t)b < (uintptr_t)b_bytes);
}
)";

}  // namespace

std::string CEmitter::freestanding_preamble() const {
  return fmt::format(kFreestandingPreamble, std::max<size_t>(options_.arenas->all.size(), 1));
}

void CEmitter::narrow_indices() {
  if (indices_fit_32_bits(analyzer(), Launch{.body = function().body()})) set_index_type(i32);
}

void CEmitter::place(const Buffer& buffer) {
  const std::string type = type_name(buffer.dtype());
  const auto found = options_.arenas->places.find(buffer);
  if (found == options_.arenas->places.end()) {
    return line(fmt::format("{} {}[{}];", type, declare(buffer),
                            std::max<int64_t>(storage_elements(buffer).as_int().value(), 1)));
  }
  line(fmt::format("{0}* {1} = ({0}*)(rt->arenas[{2}] + {3});", type, declare(buffer),
                   found->second.arena, found->second.offset));
}

void CEmitter::check_spans() {
  struct Span {
    std::string name;
    std::string address;
    std::string bytes;
    int64_t alignment;
    bool is_written;
  };
  std::vector<Span> spans;
  for (const Arenas::Arena& arena : options_.arenas->all) {
    spans.push_back({fmt::format("the arena of {}", arena.scope),
                     fmt::format("rt->arenas[{}]", spans.size()), std::to_string(arena.bytes),
                     arena.alignment, true});
    refuse_if("!" + spans.back().address, spans.back().name + " is null, and no section places it");
  }
  const std::unordered_set<Buffer> written = written_owners(function().root, views());
  bool has_strides = false;
  for (const Param& param : function().params) {
    const Buffer& array = param.buffer;
    if (!array.defined()) continue;
    has_strides = has_strides || !array.info().strides.empty();
    if (!array.info().strides.empty()) continue;
    spans.push_back({array.name(), name_of(array), expression(storage_bytes(array)).text,
                     std::max(array.info().alignment, size_of(array.dtype())),
                     written.contains(array)});
  }
  for (size_t at = 0; at < spans.size(); ++at) {
    const Span& span = spans[at];
    if (span.alignment > 1) {
      refuse_if(
          fmt::format("(uintptr_t){} % {} != 0", span.address, span.alignment),
          fmt::format("the address of {} must be a multiple of {}", span.name, span.alignment));
    }
    for (size_t next = 0; next < spans.size() && span.is_written; ++next) {
      const Span& other = spans[next];
      if (next <= at && other.is_written) continue;
      require("lw_meet", [] { return std::string(kSpansMeet); });
      refuse_if(fmt::format("lw_meet({}, {}, {}, {})", span.address, span.bytes, other.address,
                            other.bytes),
                fmt::format("{} is written, and overlaps {}", span.name, other.name));
    }
  }
  if (has_strides) check_arrays();
}

std::string CEmitter::type_name(Type type) {
  if (!is_freestanding() || type.lanes > 1) return CVectorEmitter::type_name(type);
  std::string plain = Emitter::type_name(type);
  if (!is_data(type.dtype) || size_of(type.dtype) == 1) return plain;
  std::string name = "lw_" + suffix(type);
  require(name, [&] { return fmt::format("typedef {} {} LW_ALIAS;\n", plain, name); });
  return name;
}

Code CEmitter::operation(Op op, DType type, std::vector<Code> operands) {
  return is_freestanding() ? Emitter::operation(op, type, std::move(operands))
                           : CVectorEmitter::operation(op, type, std::move(operands));
}

std::string CEmitter::half_conversion(DType half, bool widen) {
  return is_freestanding() ? Emitter::half_conversion(half, widen)
                           : CVectorEmitter::half_conversion(half, widen);
}

std::string CEmitter::count_bits(Op op, int bits) {
  if (!is_freestanding()) return CVectorEmitter::count_bits(op, bits);
  return op == Op::clz ? fmt::format(
                             "int count = {};\nfor (; a != 0; a >>= 1) --count;\n"
                             "return count;",
                             bits)
                       : "int count = 0;\nfor (; a != 0; a &= a - 1) ++count;\nreturn count;";
}

/// A freestanding compiler need not have <math.h>, and C lets a program declare these itself.
std::string CEmitter::math_function(std::string_view name) {
  if (!is_freestanding()) return CVectorEmitter::math_function(name);
  const bool is_single = name.ends_with('f') && name != "erf";
  const std::optional<Op> op = parse_op(name.substr(0, name.size() - (is_single ? 1 : 0)));
  const std::string type = is_single ? "float" : "double";
  require(fmt::format("math {}", name), [&] {
    std::string params = type;
    for (int at = 1; op && at < op_info(*op).arity; ++at) params += ", " + type;
    return fmt::format("{} {}({});\n", type, name, params);
  });
  return std::string(name);
}

}  // namespace loopwright
