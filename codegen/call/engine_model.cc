#include "codegen/call/engine_model.h"

#include <fmt/core.h>

#include <set>

#include "runtime/cpu/c_declarations.h"

namespace loopwright {
namespace {

constexpr std::string_view kEngineModel = R"(#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct lw_transfer {{
  struct lw_transfer* next;
  int32_t tag;
  char* to;
  const char* from;
  int64_t bytes, rows, to_row, from_row, planes, to_plane, from_plane;
}};

static __thread struct lw_transfer* lw_in_flight;

static void lw_move(const struct lw_transfer* t, int spoils) {{
  for (int64_t plane = 0; plane < t->planes; ++plane) {{
    for (int64_t row = 0; row < t->rows; ++row) {{
      char* to = t->to + plane * t->to_plane + row * t->to_row;
      if (spoils) memset(to, 0xa5, (size_t)t->bytes);
      else memcpy(to, t->from + plane * t->from_plane + row * t->from_row, (size_t)t->bytes);
    }}
  }}
}}

void {0}(int32_t tag, void* to, const void* from, int64_t bytes, int64_t rows, int64_t to_row,
    int64_t from_row, int64_t planes, int64_t to_plane, int64_t from_plane) {{
  const struct lw_transfer started = {{lw_in_flight, tag, (char*)to, (const char*)from, bytes, rows,
                                      to_row, from_row, planes, to_plane, from_plane}};
  struct lw_transfer* kept = (struct lw_transfer*)malloc(sizeof started);
  lw_move(&started, kept != 0);
  if (kept == 0) return;
  *kept = started;
  lw_in_flight = kept;
}}

void {1}(int32_t tag) {{
  for (struct lw_transfer** link = &lw_in_flight; *link != 0;) {{
    struct lw_transfer* t = *link;
    if (t->tag != tag) {{
      link = &t->next;
      continue;
    }}
    lw_move(t, 0);
    *link = t->next;
    free(t);
  }}
}}
)";

bool defines_any(const Externs& externs, const std::set<std::string>& names) {
  for (const std::string& name : names) {
    if (externs.callables().contains(name)) return true;
  }
  for (const Externs::Source& linked : externs.sources()) {
    if (!linked.is_cuda() && !find_c_declarations({linked.text, linked.name}, names).empty())
      return true;
  }
  return false;
}

}  // namespace

CompileOptions with_engine_models(CompileOptions options, const Target& target) {
  for (const auto& [scope, engine] : target.copy_engines()) {
    if (defines_any(options.externs, {engine.start, engine.wait})) continue;
    options.externs.link_source(fmt::format(fmt::runtime(kEngineModel), engine.start, engine.wait),
                                engine.start + "_model.c");
  }
  return options;
}

}  // namespace loopwright
