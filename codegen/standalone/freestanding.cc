#include "codegen/standalone/freestanding.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "codegen/c/arenas.h"
#include "codegen/c/extern_types.h"
#include "codegen/call/backend.h"
#include "codegen/call/constants.h"
#include "codegen/source/emitter.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

Function serialize_loops(const Function& function, PassContext& /*context*/) {
  return function.with_body(rewrite(function.body(), [](const Stmt& stmt) -> Body {
    const For* loop = stmt.as<For>();
    if (loop == nullptr || (loop->kind != LoopKind::parallel && loop->kind != LoopKind::vectorized))
      return {stmt};
    For serial = *loop;
    serial.kind = LoopKind::serial;
    return {stmt.with(std::move(serial))};
  }));
}

/// C99 has no vectors, a fused multiply-add would be a call of libm, and Arenas plans the storage.
Pipeline scalar_pipeline(const ExportJob& job) {
  Pipeline pipeline = job.options.pipeline.value_or(Pipeline::lowering(job.target));
  const std::vector<std::string> names = pipeline.names();
  for (const char* name :
       {"split_reductions", "fuse_multiply_adds", "vectorize_loops", "plan_storage"}) {
    if (std::ranges::find(names, name) != names.end()) pipeline.remove(name);
  }
  const Pass first = {"serialize_loops", serialize_loops};
  return pipeline.passes().empty() ? pipeline.append(first)
                                   : pipeline.insert_before(pipeline.names().front(), first);
}

/// Numbers and not a string, whose length C limits, and whose bytes would have this machine's
/// order. The union gives them their type and its alignment.
std::string constant_union(const Constant& constant, size_t number) {
  constexpr size_t kInLine = 12;
  const Tensor& data = constant.data();
  const DType element = is_storage(data.dtype()) ? u8 : data.dtype();
  const size_t width = size_of(element);
  const size_t count = data.bytes() / width;
  std::string text = fmt::format(
      "\n// {0}\nstatic const union {{ {1} bits[{3}]; {2} values[{3}]; uint64_t aligned; }} "
      "lw_constant{4} = {{{{{5}",
      in_comment(constant.name()), c_type(unsigned_type(static_cast<int>(width))), c_type(element),
      std::max<size_t>(count, 1), number, count == 0 ? "0" : "");
  for (size_t at = 0; at < count; ++at) {
    uint64_t bits = 0;
    std::memcpy(&bits, static_cast<const char*>(data.raw_data()) + at * width, width);
    text += fmt::format("{}{:#x},", at % kInLine == 0 ? "\n    " : " ", bits);
  }
  return text + "\n}};\n";
}

/// The parameters, macros and definitions of the arenas.
struct ArenaText {
  ArenaText(const std::string& symbol, const Arenas& arenas, CInterface& interface) {
    Names stems;
    for (const Arenas::Arena& arena : arenas.all) {
      const std::string stem = stems.fresh(absl::AsciiStrToLower(arena.scope));
      const std::string hint = stem + "_arena";
      const std::string macro = absl::AsciiStrToUpper(symbol + "_" + stem);
      const std::string name = interface.add(
          "void*", hint,
          fmt::format("{0}_BYTES bytes for the scope \"{1}\", at a multiple of {0}_ALIGNMENT",
                      macro, in_comment(arena.scope)));
      macros += fmt::format("#define {0}_BYTES {1}\n#define {0}_ALIGNMENT {2}\n", macro,
                            arena.bytes, arena.alignment);
      if (example.empty()) example = macro;
      sections += fmt::format(R"(#ifdef {0}_SECTION
static uint8_t lw_{1}[{2}] __attribute__((section({0}_SECTION), aligned({3})));
#else
#define lw_{1} 0
#endif
)",
                              macro, hint, arena.bytes, arena.alignment);
      addresses +=
          fmt::format("{0}{1} ? (uint8_t*){1} : lw_{2}", addresses.empty() ? "" : ", ", name, hint);
    }
  }

  std::string macros;
  std::string sections;
  std::string addresses;
  std::string example;
};

}  // namespace

std::vector<ExportedFile> export_for_bare_metal(const ExportJob& job) {
  CompileOptions options = job.options;
  options.pipeline = scalar_pipeline(job);
  const Function lowered = Backend::of(job.target).lower(job.safe, job.target, options, nullptr);
  check_extern_types(lowered, options.externs);
  const Function emitted = with_constants_as_params(lowered, false);
  const Arenas arenas = Arenas::of(emitted);
  const CProgram program = emit_c(emitted, {.standalone = true, .arenas = &arenas});

  CInterface interface(job, lowered, "lw_constant{}.values");
  const ArenaText arena_text(job.symbol, arenas, interface);
  std::string source = program.source;
  for (size_t at = 0; at < lowered.constants.size(); ++at)
    source += constant_union(lowered.constants[at], at);
  source += fmt::format(
      R"(
{0}{1}
const char* {2}_error(void) {{ return lw_message; }}

{3} {{
  int lw_site = -1;
  const lw_runtime lw_rt = {{{{{4}}}, &lw_site}};
{5}  const int lw_status = lw_entry(&lw_rt, lw_args, lw_results);
{6}  if (lw_site < 0) return lw_status;
  lw_message = lw_sites[lw_site];
  return 3;
}}
)",
      arena_text.sections, site_table(lowered), job.symbol, interface.prototype(job.symbol),
      arenas.all.empty() ? "0" : arena_text.addresses, interface.packing(), interface.handovers());

  std::string about_arenas;
  if (!arenas.all.empty()) {
    about_arenas = fmt::format(
        R"( *
 * An arena overlaps nothing, and keeps nothing for the next call.{} Pass null for one that a
 * section places, after building {}.c with such as -D{}_SECTION='".bss.arena"'.
)",
        lowered.results.empty() ? "" : " A result is in an arena or an argument.\n *", job.symbol,
        arena_text.example);
  }
  std::string externs;
  for (const std::string& prototype : program.externs)
    externs += " *   " + in_comment(prototype) + "\n";
  const std::string declarations = fmt::format(
      R"({0}/* Arrays are dense and row-major unless strides are given, in elements. One that is written must not
 * overlap another. Returns 0; 2 if the arguments are refused, and nothing has run; or 3 if an index was
 * out of bounds, and its access was not made.
 *
{1}{2}{3} */
{4};

/* Why the last call that failed did so. */
const char* {5}_error(void);
)",
      arenas.all.empty() ? "" : arena_text.macros + "\n", interface.notes(), about_arenas,
      externs.empty() ? "" : " *\n * It calls these, which you link:\n" + externs,
      interface.prototype(job.symbol), job.symbol);
  const std::string command = fmt::format("cc -std=c99 -O2 -ffreestanding -c {}.c", job.symbol);
  return {{job.symbol + ".h", header_file(job.symbol, command, declarations)},
          {job.symbol + ".c", std::move(source)}};
}

}  // namespace loopwright
