#include <absl/strings/str_join.h>

#include "auto/page/pictures.h"
#include "ir/text.h"
#include "ir/traverse.h"
#include "transforms/memory/layout.h"

namespace loopwright::page {
namespace {

Markup items_of(const Body& body);

Markup branch_of(const std::string& label, const Markup& items) {
  if (items.text().empty()) return {};
  return Markup("<li><details open><summary>{}</summary><ul>{}</ul></details></li>", label, items);
}

Markup chip_of(const Buffer& buffer) {
  const auto extent = [](std::string* out, const Expr& e) { *out += to_string(e); };
  const Expr bytes = storage_bytes(buffer);
  return Markup(
      R"(<li><span class="chip" style="background:{}">{}</span> {}[{}] in {}, {} bytes</li>)",
      colour_of(buffer.name()), buffer.name(), to_string(buffer.dtype()),
      absl::StrJoin(buffer.shape(), ", ", extent), buffer.scope().name(),
      bytes.as_int() ? with_commas(static_cast<double>(*bytes.as_int())) : to_string(bytes));
}

/// Perfectly nested loops share a line, and so does a block that holds no more.
Markup item_of(const Stmt& top) {
  if (const Alloc* alloc = top.as<Alloc>()) return chip_of(alloc->buffer);
  std::string label;
  const Stmt* stmt = &top;
  for (; const For* loop = stmt->as<For>(); stmt = &loop->body.front()) {
    label += fmt::format("{}{} < {}", label.empty() ? "for " : ", ", loop->var.name(),
                         to_string(loop->range.extent));
    if (loop->body.size() != 1) return branch_of(label, items_of(loop->body));
  }
  Markup items;
  for_each_child(
      *stmt, [](const Expr&) {}, [&](const Body& body) { items += items_of(body); });
  const Block* block = stmt->as<Block>();
  const Store* store = stmt->as<Store>();
  if (store != nullptr ||
      (block != nullptr && !stmt->contains(StmtKind::loop) && !stmt->contains(StmtKind::alloc))) {
    return Markup(R"(<li><b>{}</b> <span class="own-loops">{}</span></li>)",
                  block != nullptr ? block->name : store->buffer.name(), label);
  }
  if (block != nullptr) label += (label.empty() ? "" : ": ") + block->name;
  return label.empty() ? items : branch_of(label, items);
}

Markup items_of(const Body& body) {
  Markup items;
  for (const Stmt& stmt : body) items += item_of(stmt);
  return items;
}

}  // namespace

Markup loop_tree(const Function& planned) {
  return Markup(R"(<ul class="tree">{}</ul>)", items_of(planned.body()));
}

}  // namespace loopwright::page
