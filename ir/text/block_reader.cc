// Blocks and launches: what `with` introduces.

#include <fmt/core.h>

#include <algorithm>

#include "ir/operators.h"
#include "ir/text/constant_text.h"
#include "ir/text/function_reader.h"
#include "ir/text/spelling.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

using python::error_at;
using python::match_arguments;
using python::Node;
using python::Statement;
using Kind = Node::Kind;

std::optional<IterKind> parse_axis(std::string_view kind) {
  if (kind == "S") return IterKind::spatial;
  if (kind == "R") return IterKind::reduce;
  return kind == "scan" ? IterKind::opaque : parse_enum(kind, IterKind::opaque);
}

/// `expr` over the variables outside `block`, where a predicate and the bindings belong.
Expr outside(const Block& block, const Expr& expr) {
  Substitution bindings;
  for (const BlockIter& iter : block.iters) {
    if (uses(expr, iter.var)) bindings.emplace_back(iter.var, iter.binding);
  }
  return bindings.empty() ? expr : substitute(expr, bindings);
}

/// Whether `with T.block("root")` spells out the function's own root, after `before`. Regions may
/// name what `before` declares, which only a block inside the root can do.
bool is_root(const Statement& statement, const Body& before) {
  const auto declares = [](const Stmt& stmt) {
    return stmt.kind() == StmtKind::alloc || stmt.kind() == StmtKind::view;
  };
  const auto nests = [&](const Statement& inner) {
    const std::string name = builtin_name(inner.value);
    if (name == "reads" || name == "writes")
      return !before.empty() && inner.value.children.size() > 1;
    return name.starts_with("axis.") || name == "where" || name == "init";
  };
  return std::all_of(before.begin(), before.end(), declares) &&
         std::none_of(statement.body.begin(), statement.body.end(), nests);
}

/// TVM prints a bare `T.reads()` and `T.writes()` for a block whose accesses it has not worked out.
void drop_placeholder_regions(const Statement& statement, Block& block) {
  if (!block.reads || !block.writes || !block.reads->empty() || !block.writes->empty()) return;
  const auto lists_nothing = [](const Statement& inner) {
    return inner.value.children.size() > 1 && builtin_name(inner.value) == "reads";
  };
  if (std::any_of(statement.body.begin(), statement.body.end(), lists_nothing)) return;
  block.reads.reset();
  block.writes.reset();
}

}  // namespace

void FunctionReader::with(const Statement& statement, bool last, const Context& context) {
  const std::string name = statement.value.is(Kind::call) ? builtin_name(statement.value) : "";
  if (name == "launch_thread")
    return context.body.push_back(thread_loop(statement, statement.body));
  if (is_constant_call(statement.value)) {
    declare_constant(statement.target, statement.value);
    return statements(statement.body, {context.body});
  }
  if (name == "atomic" || name == "unique")
    return stores_of_mode(statement, *parse_enum(name, StoreMode::unique), context);
  if (name != "block" && name != "sblock" && name != "init" && name != "launch") {
    throw unsupported(statement.value, name.empty() ? "this with statement" : "with T." + name);
  }
  if (!statement.target.is(Kind::omitted)) throw unsupported(statement.target, "with ... as");
  if (name == "launch") return launch(statement, context);
  if (name != "init") return block(statement, last, context);
  if (context.block == nullptr || context.top || !context.block->init.empty()) {
    throw error_at(statement.value, "T.init() belongs directly in a block, once");
  }
  context.block->init = body(statement.body);
}

void FunctionReader::block(const Statement& statement, bool last, const Context& context) {
  const auto given = match_arguments(statement.value, {"name", "no_realize"});
  Block block{.name = given[0] != nullptr ? exprs_.string(*given[0]) : ""};
  if (context.top && last && !root_spelled_ && block.name == "root" &&
      is_root(statement, context.body)) {
    root_spelled_ = true;
    statements(statement.body, context);
    return drop_placeholder_regions(statement, *context.block);
  }
  statements(statement.body, {block.body, &block});
  drop_placeholder_regions(statement, block);
  context.body.emplace_back(std::move(block), place(statement));
}

void FunctionReader::add_iterator(const Node& target, BlockIter iter, DType spelled, Block& block) {
  iter.var = Var(target_name(target), DType::index, spelled);
  iter.binding = outside(block, iter.binding);
  symbols_.bind(iter.var.name(), {.value = iter.var});
  domains_[iter.var] = iter.domain;
  block.iters.push_back(std::move(iter));
}

void FunctionReader::axes(const Statement& statement, std::string_view kind, Block& block) {
  if (kind == "remap") return remap(statement, block);
  const std::optional<IterKind> known = parse_axis(kind);
  if (!known) throw unsupported(statement.value, fmt::format("T.axis.{}", kind));
  const auto given = match_arguments(statement.value, {"dom", "binding", "dtype"}, 2);
  const std::span<const Node> bounds = builtin_name(*given[0]) == "Range"
                                           ? std::span(given[0]->children).subspan(1)
                                           : elements(*given[0]);
  if (bounds.empty() || bounds.size() > 2)
    throw error_at(*given[0], "expected an extent or (start, stop)");
  DType spelled = i32;
  const Expr start = bounds.size() == 2 ? exprs_.index(bounds[0], spelled) : 0;
  BlockIter iter{.domain = range_between(start, exprs_.index(bounds.back(), spelled)),
                 .kind = *known};
  iter.binding = exprs_.index(*given[1], spelled);
  add_iterator(statement.target, std::move(iter), spelled, block);
}

void FunctionReader::remap(const Statement& statement, Block& block) {
  const auto given = match_arguments(statement.value, {"kinds", "bindings", "dtype"}, 2);
  const std::string kinds = exprs_.string(*given[0]);
  const std::span<const Node> targets = elements(statement.target);
  const std::span<const Node> loops = elements(*given[1]);
  if (targets.size() != kinds.size() || loops.size() != kinds.size()) {
    throw error_at(statement.value, fmt::format("T.axis.remap has {} names, {} kinds and {} loops",
                                                targets.size(), kinds.size(), loops.size()));
  }
  std::vector<BlockIter> iters;
  for (size_t at = 0; at < kinds.size(); ++at) {
    const std::optional<IterKind> kind = parse_axis(kinds.substr(at, 1));
    if (!kind) throw error_at(*given[0], "a kind of axis is S or R");
    const Expr binding = exprs_.index(loops[at]);
    const auto domain = domains_.find(binding);
    if (domain == domains_.end()) {
      throw error_at(loops[at], "T.axis.remap takes the variables of loops")
          .with_help("bind an expression with T.axis.spatial(extent, expression)");
    }
    iters.push_back({.domain = domain->second, .binding = binding, .kind = *kind});
  }
  for (size_t at = 0; at < iters.size(); ++at) {
    add_iterator(targets[at], iters[at], Var::from(iters[at].binding).spelled(), block);
  }
}

void FunctionReader::regions(const Node& call, std::optional<std::vector<Region>>& declared) {
  if (!declared) declared.emplace();
  for (const Node& argument : std::span(call.children).subspan(1)) {
    for (const Node& item : elements(argument)) declared->push_back(exprs_.region(item));
  }
}

bool FunctionReader::block_call(const Node& call, const std::string& name, Block* block) {
  const bool attributes = name == "block_attr" || name == "sblock_attr";
  if (name != "reads" && name != "writes" && name != "where" && name != "trusted" && !attributes) {
    return false;
  }
  if (block == nullptr) throw error_at(call, fmt::format("T.{} belongs directly in a block", name));
  if (attributes) {
    add_annotations(*match_arguments(call, {"attrs"}, 1)[0], block->annotations);
  } else if (name == "where") {
    const Expr guard =
        outside(*block, exprs_.condition(*match_arguments(call, {"predicate"}, 1)[0]));
    block->predicate = block->predicate.is_constant(1) ? guard : block->predicate && guard;
  } else if (name == "trusted") {
    block->trusted = true;
  } else {
    regions(call, name == "reads" ? block->reads : block->writes);
  }
  return true;
}

/// Reads `target = T.launch_thread("threadIdx.x", 32)`, or the same for a name from T.env_thread,
/// and binds the variable.
LaunchAxis FunctionReader::launch_axis(const Node& call, const Node& target) {
  const auto given = match_arguments(call, {"thread", "extent"}, 2);
  const auto declared =
      given[0]->is(Kind::name) ? env_threads_.find(given[0]->text) : env_threads_.end();
  const bool named = declared != env_threads_.end();
  DType spelled = i32;
  LaunchAxis axis{
      named ? declared->second : thread(*given[0]), {}, exprs_.index(*given[1], spelled)};
  const std::string name = named                      ? declared->first
                           : target.is(Kind::omitted) ? "_"
                                                      : target_name(target);
  axis.var = Var(name, DType::index, spelled);
  symbols_.bind(name, {.value = axis.var});
  domains_[axis.var] = {0, axis.extent};
  return axis;
}

void FunctionReader::launch(const Statement& statement, const Context& context) {
  Launch launch{.name = exprs_.string(*match_arguments(statement.value, {"name"}, 1)[0])};
  const size_t mark = symbols_.open_scope();
  Statements rest = statement.body;
  for (; !rest.empty() && rest[0].kind == Statement::Kind::assign && rest[0].value.is(Kind::call) &&
         builtin_name(rest[0].value) == "launch_thread";
       rest = rest.subspan(1)) {
    launch.axes.push_back(launch_axis(rest[0].value, rest[0].target));
  }
  launch.body = body(rest);
  symbols_.close_scope(mark);
  context.body.emplace_back(std::move(launch), place(statement));
}

}  // namespace loopwright
