#include "auto/memory_page.h"

#include "auto/page/pictures.h"
#include "ir/module.h"
#include "ir/text.h"
#include "transforms/memory/staged.h"

namespace loopwright {
namespace {

using page::Markup;

Markup page_style() {
  return Markup(R"(
body{{font:15px/1.45 system-ui,sans-serif;color:#1d2430;background:#fff;max-width:940px;margin:20px auto;padding:0 14px}}
h1{{font-size:22px}} h2{{font-size:18px;margin:28px 0 4px}} h3{{font-size:15px;margin:14px 0 4px}}
h1,h3,li,td,figcaption{{overflow-wrap:anywhere}} p{{margin:4px 0}}
table{{border-collapse:collapse}} th,td{{padding:2px 18px 2px 0;text-align:right}} th:first-child,td:first-child{{text-align:left}}
text{{font-size:12px;fill:#1d2430}} .end{{text-anchor:end}} .middle{{text-anchor:middle}} .inside{{pointer-events:none}}
.grid{{stroke:#e1e5ea}} .buffer{{stroke:#39424e;stroke-width:.6}} .buffer:hover{{stroke-width:2}}
.halo{{fill:#c9ced6;stroke:#39424e;stroke-width:.6}}
path.limit{{stroke:#b3261e;stroke-width:1.5;stroke-dasharray:6 4}} text.limit{{fill:#b3261e}}
polyline{{fill:none;stroke:#2f6db5;stroke-width:2}} .estimate{{fill:#2f6db5}} .own{{fill:#e08a00}}
.tree,.tree ul{{list-style:none;margin:0;padding-left:18px;font:13px/1.7 ui-monospace,monospace}}
.tree{{padding:0}} .tree ul{{border-left:1px solid #d5dae1}} summary{{cursor:pointer}}
.chip{{padding:1px 6px;border-radius:4px}} .own-loops{{color:#5d6775;font-weight:400}}
.cards{{display:flex;flex-wrap:wrap;gap:8px}} figure{{margin:0;width:108px;font-size:11px}}
)");
}

std::string figure_of(const Expr& bytes) {
  return bytes.as_int() ? page::with_commas(static_cast<double>(*bytes.as_int()))
                        : to_string(bytes);
}

Markup scope_table(const MemoryReport& report, const Target& target) {
  if (report.scopes.empty()) return Markup("<p>It has no temporaries.</p>");
  Markup rows;
  for (const ScopeMemory& scope : report.scopes) {
    const std::optional<int64_t> capacity = target.capacity(scope.scope.name());
    rows +=
        Markup("<tr><td>{}<td>{}<td>{}<td>{}<td>{}<td>{}", scope.scope.name(),
               figure_of(scope.peak_bytes), scope.arena_bytes ? figure_of(*scope.arena_bytes) : "",
               capacity ? figure_of(*capacity) : "", figure_of(scope.bytes_in),
               figure_of(scope.bytes_out));
  }
  Markup remarks;
  for (const Remark& remark : report.remarks) remarks += Markup("<p>{}</p>", to_string(remark));
  return Markup(
      "<table><tr><th>scope<th>peak bytes<th>with gaps<th>capacity<th>bytes in<th>bytes "
      "out{}</table>{}",
      rows, remarks);
}

/// The report, even of scopes that are too small.
MemoryReport report_anyway(const Function& function, Target& target, const Pipeline& pipeline) {
  try {
    return memory_report(function, target, pipeline);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::limit) throw;
  }
  for (const Buffer& buffer : temporaries_of(function)) {
    if (target.capacity(buffer.scope().name()))
      target = target.with_capacity(buffer.scope().name(), INT64_MAX / 2);
  }
  return memory_report(function, target, pipeline);
}

}  // namespace

std::string memory_page(const Function& function, const Target& target) {
  return memory_page(function, target, Pipeline::lowering(target));
}

std::string memory_page(const Function& function, const Target& target, const Pipeline& pipeline) {
  const Function flat = inline_calls(function);
  const Function unscheduled = function.unscheduled ? inline_calls(*function.unscheduled) : flat;
  PassContext context(target);
  const MemoryReport report = report_anyway(flat, context.target, pipeline);
  Markup addresses;
  Markup traffic;
  for (const ScopeMemory& scope : report.scopes) {
    const std::optional<int64_t> capacity = target.capacity(scope.scope.name());
    const Markup heading("<h3>{}</h3>", scope.scope.name());
    addresses += Markup("{}{}", heading, page::address_picture(report, scope, capacity));
    if (scope.scope.kind() == Scope::Kind::custom)
      traffic += Markup("{}{}", heading, page::traffic_picture(unscheduled, scope, capacity));
  }
  if (traffic.text().empty())
    traffic = Markup("<p>No buffer is in a scope of an accelerator's own.</p>");
  return Markup(R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Memory of {0}</title><style>{1}</style>
<h1>Memory of {0}</h1>{2}
<section id="addresses"><h2>Address against time</h2>{3}</section>
<section id="tiles"><h2>One tile through the stages</h2>{4}</section>
<section id="loops"><h2>Where each buffer lives</h2>{5}</section>
<section id="traffic"><h2>Bytes moved against capacity</h2>{6}</section>
</html>
)",
                function.name, page_style(), scope_table(report, target), addresses,
                page::tile_pictures(flat),
                page::loop_tree(stage_memory(flat, pipeline, context).planned), traffic)
      .text();
}

}  // namespace loopwright
