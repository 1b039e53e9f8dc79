// Statements, functions and modules as text.

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "ir/module.h"
#include "ir/nodes/loop_marks.h"
#include "ir/text.h"
#include "ir/text/constant_text.h"
#include "ir/text/dim_align.h"
#include "ir/text/expr_printer.h"
#include "ir/text/spelling.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

using python::quote;

bool is_plain(const For& loop) {
  return loop.kind == LoopKind::serial && !loop.is_tagged() && loop.range.min.is_constant(0);
}

bool is_static(const Buffer& buffer) {
  const auto known = [](const Expr& expr) { return expr.op() == Op::constant; };
  const BufferInfo& info = buffer.info();
  return std::all_of(info.shape.begin(), info.shape.end(), known) &&
         std::all_of(info.strides.begin(), info.strides.end(), known);
}

void add_shape_vars(const Expr& expr, std::unordered_set<Expr>& found) {
  if (expr.op() == Op::var) found.insert(expr);
  const bool converts = expr.op() == Op::cast || expr.op() == Op::reinterpret;
  if (converts && expr.type() == DType::index) return;
  for (const Expr& operand : expr.operands()) add_shape_vars(operand, found);
}

/// The variables that the reader takes for sizes, because a shape or a stride has them as indices.
std::unordered_set<Expr> shape_vars(const Function& function) {
  std::unordered_set<Expr> found;
  const auto add = [&](const Buffer& buffer) {
    for (const Expr& extent : buffer.shape()) add_shape_vars(extent, found);
    for (const Expr& stride : buffer.info().strides) add_shape_vars(stride, found);
  };
  for (const Param& param : function.params) {
    if (param.buffer.defined()) add(param.buffer);
  }
  walk(function.root, [&](const Stmt& stmt) {
    if (const Alloc* alloc = stmt.as<Alloc>()) add(alloc->buffer);
    if (const View* view = stmt.as<View>()) add(view->buffer);
  });
  return found;
}

std::string type_annotation(const Var& var) {
  const bool index = var.dtype() == DType::index;
  return "T." + to_string(Type(index ? var.spelled() : var.dtype(), var.type().lanes));
}

using FunctionNames = std::unordered_map<std::string, std::string>;

class Printer {
 public:
  Printer(std::string& out, int indent) : out_(out), indent_(indent) {}

  /// The constants are declared here unless `functions` are given, by their own names.
  void function(const Function& function, std::string_view name, const ConstantNames& constants,
                const FunctionNames* functions = nullptr) {
    functions_ = functions;
    for (const Constant& constant : function.constants)
      names_.declare(constant.buffer(), constants.of(constant));
    line("@T.prim_func(s_tir=True)\n");
    line("def ").append(name).append("(");
    const std::unordered_set<Expr> in_shapes = shape_vars(function);
    const std::vector<std::string> handles = signature(function, in_shapes);
    suite([&] {
      if (!function.annotations.empty()) annotations_line("T.func_attr(", function.annotations);
      sizes(function, in_shapes);
      for (size_t at = 0; at < handles.size(); ++at) {
        if (handles[at].empty()) continue;
        const Buffer& buffer = function.params[at].buffer;
        line(names_.of(buffer)).append(" = T.match_buffer(").append(handles[at]).append(", ");
        layout(buffer);
        out_ += ")\n";
      }
      for (const Expr& fact : function.facts) call_line("T.assume(", fact);
      for (const Constant& constant : functions ? std::span<const Constant>() : function.constants)
        line(names_.of(constant.buffer())).append(" = " + constant_call(constant, "") + "\n");
      root(function);
    });
  }

  void statement(const Stmt& stmt, bool in_block = false) {
    if (const For* loop = stmt.as<For>()) return print(*loop);
    if (const Block* block = stmt.as<Block>()) return print(*block, {});
    if (const If* branch = stmt.as<If>()) return print(*branch, "if ");
    if (const Store* store = stmt.as<Store>()) return print(*store);
    if (const Evaluate* evaluate = stmt.as<Evaluate>()) return print(*evaluate);
    if (const Let* let = stmt.as<Let>()) return print(*let);
    if (const Alloc* alloc = stmt.as<Alloc>()) return print(*alloc, in_block);
    if (const View* view = stmt.as<View>()) return print(*view);
    if (const Launch* launch = stmt.as<Launch>()) return print(*launch);
    if (const FunctionCall* call = stmt.as<FunctionCall>()) return print(*call);
    if (const Copy* copy = stmt.as<Copy>()) {
      line("T.copy(").append(names_.of(copy->destination)).append(", ");
      out_.append(names_.of(copy->source)).append(")\n");
    } else {
      line("T.free(").append(names_.of(stmt.as<Free>()->buffer)).append(")\n");
    }
  }

 private:
  std::string& line(std::string_view start) {
    return out_.append(static_cast<size_t>(indent_) * 4, ' ').append(start);
  }

  /// Ends a header, and prints the lines under it in a scope of their own.
  void suite(Callback<void()> lines) {
    out_ += ":\n";
    const size_t mark = names_.open_scope();
    const size_t before = out_.size();
    ++indent_;
    lines();
    if (out_.size() == before) line("pass\n");
    --indent_;
    names_.close_scope(mark);
  }

  void statements(const Body& body, bool in_block = false) {
    for (const Stmt& stmt : body) statement(stmt, in_block);
  }

  void call_line(std::string_view start, const Expr& argument) {
    line(start);
    exprs_.value(argument);
    out_ += ")\n";
  }

  void annotations(const Annotations& entries) {
    out_ += '{';
    exprs_.list(entries, [&](const Annotations::Entry& entry) {
      out_.append(quote(entry.key)).append(": ").append(python::to_literal(entry.value));
    });
    out_ += '}';
  }

  void annotations_line(std::string_view start, const Annotations& entries) {
    line(start);
    annotations(entries);
    out_ += ")\n";
  }

  void tuple(const std::vector<Expr>& items) {
    out_ += '(';
    exprs_.list(items, [&](const Expr& item) { exprs_.value(item); });
    out_ += items.size() == 1 ? ",)" : ")";
  }

  /// The arguments that describe a buffer.
  void layout(const Buffer& buffer) {
    const BufferInfo& info = buffer.info();
    tuple(info.shape);
    out_.append(", \"").append(to_string(info.dtype)).append("\"");
    if (!info.strides.empty()) {
      out_ += ", strides=";
      tuple(info.strides);
    }
    if (info.scope != Scope()) out_.append(", scope=").append(quote(info.scope.name()));
    if (info.alignment != 0) out_ += fmt::format(", align={}", info.alignment);
    if (!info.stride_alignments.empty()) {
      out_ += ", stride_align=[";
      exprs_.list(info.stride_alignments, [&](const StrideAlignment& entry) {
        out_ += fmt::format("({}, {}, {})", entry.axis, entry.factor, entry.offset);
      });
      out_ += ']';
    }
    if (const Swizzle& swizzle = info.swizzle; swizzle != Swizzle()) {
      out_ += fmt::format(", swizzle=({}, {}, {})", swizzle.bits, swizzle.base, swizzle.shift);
    }
  }

  /// Returns the handle of each parameter that has one: a buffer whose shape needs the sizes.
  std::vector<std::string> signature(const Function& function,
                                     const std::unordered_set<Expr>& in_shapes) {
    for (const Param& param : function.params) {
      param.buffer.defined() ? names_.declare(param.buffer) : names_.declare(param.scalar);
      if (param.scalar.defined()) scalars_.insert(param.scalar);
    }
    for (const Var& size : function.sizes) {
      if (!scalars_.contains(size)) names_.declare(size);
    }
    std::vector<std::string> handles;
    exprs_.list(function.params, [&](const Param& param) {
      std::string& handle = handles.emplace_back();
      if (const Var& scalar = param.scalar; scalar.defined()) {
        const auto is_scalar = [&](const Var& size) { return size.same_as(scalar); };
        const bool implied =
            in_shapes.contains(scalar) && std::ranges::any_of(function.sizes, is_scalar);
        const bool marked = scalar.dtype() == DType::index && !implied;
        out_ += names_.of(scalar) + ": " + (marked ? "T.index" : type_annotation(scalar));
      } else if (is_static(param.buffer)) {
        out_.append(names_.of(param.buffer)).append(": T.Buffer(");
        layout(param.buffer);
        out_ += ')';
      } else {
        handle = names_.take(names_.of(param.buffer) + "_handle");
        out_.append(handle).append(": T.handle");
      }
    });
    out_ += ')';
    return handles;
  }

  /// Declares the sizes, and lists them if the reader would not find just those, in that order.
  void sizes(const Function& function, const std::unordered_set<Expr>& in_shapes) {
    std::vector<Var> implied;
    for (const Param& param : function.params) {
      if (param.scalar.defined() && in_shapes.contains(param.scalar))
        implied.push_back(param.scalar);
    }
    for (const Var& size : function.sizes) {
      if (scalars_.contains(size)) continue;
      line(names_.of(size)).append(" = ").append(type_annotation(size)).append("()\n");
      if (in_shapes.contains(size)) implied.push_back(size);
    }
    if (std::equal(implied.begin(), implied.end(), function.sizes.begin(), function.sizes.end(),
                   identical)) {
      return;
    }
    line("T.sizes(");
    exprs_.list(function.sizes, [&](const Var& size) { exprs_.value(size); });
    out_ += ")\n";
  }

  void root(const Function& function) {
    const Block& block = *function.root.as<Block>();
    const Block* last = block.body.empty() ? nullptr : block.body.back().as<Block>();
    if (block.reads || block.writes || block.trusted || !block.annotations.empty() ||
        (last != nullptr && last->name == "root")) {
      return print(block, function.results);
    }
    statements(block.body, true);
    results(function.results);
  }

  void results(std::span<const Buffer> buffers) {
    if (buffers.empty()) return;
    line("return ");
    exprs_.list(buffers, [&](const Buffer& buffer) { out_ += names_.of(buffer); });
    out_ += '\n';
  }

  /// The loops from `outer` inwards that one T.grid can stand for.
  static std::vector<const For*> grid_from(const For& outer) {
    std::vector<const For*> loops = {&outer};
    while (is_plain(outer) && loops.back()->body.size() == 1) {
      const For* inner = loops.back()->body[0].as<For>();
      if (inner == nullptr || !is_plain(*inner)) break;
      const auto bounds_it = [&](const For* loop) { return uses(inner->range.extent, loop->var); };
      if (std::any_of(loops.begin(), loops.end(), bounds_it)) break;
      loops.push_back(inner);
    }
    return loops;
  }

  void print(const For& outer) {
    const std::vector<const For*> loops = grid_from(outer);
    const size_t mark = names_.open_scope();
    line("for ");
    exprs_.list(loops, [&](const For* loop) { out_ += names_.declare(loop->var); });
    if (loops.size() > 1) {
      out_ += " in T.grid(";
    } else if (outer.kind == LoopKind::serial && !outer.is_tagged()) {
      out_ += " in range(";
    } else {
      out_.append(" in T.").append(to_string(outer.kind)).append("(");
    }
    exprs_.list(loops, [&](const For* loop) { exprs_.bounds(loop->range); });
    if (outer.thread != Thread::none)
      out_.append(", thread=").append(quote(to_string(outer.thread)));
    if (outer.is_tagged()) {
      out_ += ", annotations=";
      annotations(spelled_annotations(outer));
    }
    out_ += ')';
    for (const For* loop : loops) loop_ranges_[loop->var] = loop->range;
    suite([&] { statements(loops.back()->body); });
    names_.close_scope(mark);
    for (const For* loop : loops) loop_ranges_.erase(loop->var);
  }

  /// Whether the iterator is a loop's variable with that loop's range, as T.axis.remap makes it.
  bool is_remap(const BlockIter& iter) const {
    const auto loop = loop_ranges_.find(iter.binding);
    return iter.kind != IterKind::opaque && loop != loop_ranges_.end() &&
           identical(loop->second.min, iter.domain.min) &&
           identical(loop->second.extent, iter.domain.extent);
  }

  void iterators(std::span<const BlockIter> rest) {
    while (!rest.empty()) {
      size_t count = 0;
      while (count < rest.size() && is_remap(rest[count])) ++count;
      const std::span<const BlockIter> group = rest.first(std::max<size_t>(count, 1));
      rest = rest.subspan(group.size());
      line("");
      exprs_.list(group, [&](const BlockIter& iter) { out_ += names_.declare(iter.var); });
      if (group.size() == 1) {
        const bool from_zero = group[0].domain.min.is_constant(0);
        out_.append(" = T.axis.").append(to_string(group[0].kind)).append(from_zero ? "(" : "((");
        exprs_.bounds(group[0].domain);
        out_ += from_zero ? ", " : "), ";
      } else {
        out_ += " = T.axis.remap(\"";
        for (const BlockIter& iter : group) out_ += iter.kind == IterKind::spatial ? 'S' : 'R';
        out_ += "\", [";
      }
      exprs_.list(group, [&](const BlockIter& iter) { exprs_.index(iter.binding); });
      out_ += group.size() == 1 ? ")\n" : "])\n";
    }
  }

  void regions(std::string_view start, const std::optional<std::vector<Region>>& declared) {
    if (!declared) return;
    line(start);
    exprs_.list(*declared,
                [&](const Region& region) { exprs_.region(region.buffer, region.ranges); });
    out_ += ")\n";
  }

  void print(const Block& block, std::span<const Buffer> returned) {
    line("with T.sblock(").append(quote(block.name)).append(")");
    suite([&] {
      iterators(block.iters);
      if (!block.predicate.is_constant(1)) call_line("T.where(", block.predicate);
      // Two bare calls would read as TVM's placeholder for no declaration.
      const bool nothing =
          block.reads && block.reads->empty() && block.writes && block.writes->empty();
      regions(nothing ? "T.reads([]" : "T.reads(", block.reads);
      regions("T.writes(", block.writes);
      if (block.trusted) line("T.trusted()\n");
      if (!block.annotations.empty()) annotations_line("T.sblock_attr(", block.annotations);
      if (!block.init.empty()) {
        line("with T.init()");
        suite([&] { statements(block.init); });
      }
      statements(block.body, true);
      results(returned);
    });
  }

  void print(const If& branch, std::string_view keyword) {
    line(keyword);
    exprs_.value(branch.condition);
    suite([&] { statements(branch.then_body); });
    if (branch.else_body.empty()) return;
    const If* chained = branch.else_body.size() == 1 ? branch.else_body[0].as<If>() : nullptr;
    if (chained != nullptr) return print(*chained, "elif ");
    line("else");
    suite([&] { statements(branch.else_body); });
  }

  void print(const Store& store) {
    if (store.mode != StoreMode::plain) {
      line("with T.").append(to_string(store.mode)).append("(");
      exprs_.list(store.round, [&](const Expr& index) { exprs_.index(index); });
      out_ += ')';
      return suite([&] { print(Store{store.buffer, store.indices, store.value}); });
    }
    line("");
    exprs_.element(store.buffer, store.indices);
    out_ += " = ";
    exprs_.value(store.value);
    out_ += '\n';
  }

  void print(const Evaluate& evaluate) {
    const Op op = evaluate.value.op();
    if (op != Op::call_extern && op != Op::intrinsic)
      return call_line("T.evaluate(", evaluate.value);
    line("");
    exprs_.value(evaluate.value);
    out_ += '\n';
  }

  void print(const Let& let) {
    line(names_.declare(let.var))
        .append(": T.let[")
        .append(type_annotation(let.var))
        .append("] = ");
    exprs_.value(let.value);
    out_ += '\n';
  }

  void print(const Alloc& alloc, bool in_block) {
    const bool scoped = alloc.storage == Storage::scoped;
    line(names_.declare(alloc.buffer));
    out_ += in_block && scoped ? " = T.sblock_alloc_buffer(" : " = T.alloc_buffer(";
    layout(alloc.buffer);
    if (!scoped) out_.append(", storage=").append(quote(to_string(alloc.storage)));
    out_ += ")\n";
  }

  void print(const View& view) {
    line(names_.declare(view.buffer));
    if (view.offset.defined()) {
      out_ += " = T.decl_buffer(";
      layout(view.buffer);
      out_.append(", data=").append(names_.of(view.source)).append(".data");
      // With no offset, a view of a window would start where that does.
      if (!view.offset.is_constant(0) || windows_.contains(view.source)) {
        out_ += ", elem_offset=";
        exprs_.index(view.offset);
      }
    } else {
      windows_.insert(view.buffer);
      out_ += " = T.match_buffer(";
      exprs_.region(view.source, view.window);
      out_ += ", ";
      layout(view.buffer);
    }
    if (view.buffer.scope() == Scope() && view.source.scope() != Scope())
      out_ += ", scope=\"global\"";
    out_ += view.offset.defined() ? ")\n" : ", offset_factor=1)\n";
  }

  void print(const Launch& launch) {
    line("with T.launch(").append(quote(launch.name)).append(")");
    suite([&] {
      for (const LaunchAxis& axis : launch.axes) {
        line(names_.declare(axis.var)).append(" = T.launch_thread(");
        out_.append(quote(to_string(axis.thread))).append(", ");
        exprs_.index(axis.extent);
        out_ += ")\n";
      }
      statements(launch.body);
    });
  }

  void print(const FunctionCall& call) {
    const std::string& name = call.function().name;
    line("Module.").append(functions_ != nullptr ? functions_->at(name) : name).append("(");
    exprs_.list(call.arguments, [&](const CallArgument& argument) {
      if (argument.buffer.defined()) return void(out_ += names_.of(argument.buffer));
      argument.scalar.dtype() == DType::index ? exprs_.index(argument.scalar)
                                              : exprs_.value(argument.scalar);
    });
    out_ += ")\n";
  }

  std::string& out_;
  int indent_;
  const FunctionNames* functions_ = nullptr;
  TextNames names_;
  ExprPrinter exprs_{out_, names_};
  std::unordered_set<Expr> scalars_;
  std::unordered_set<Buffer> windows_;
  std::unordered_map<Expr, Range> loop_ranges_;  ///< Of the loops around the current statement.
};

}  // namespace

std::string to_text(const Stmt& stmt) {
  std::string text;
  Printer(text, 0).statement(stmt);
  return text;
}

std::string to_text(const Function& function) {
  const Module module = {{function}};
  if (function.root.contains(StmtKind::call)) return to_text(module);
  std::string text;
  Printer(text, 0).function(alignments_to_annotations(function), TextNames().take(function.name),
                            ConstantNames(module, TextNames::Style::python));
  return text;
}

std::string to_text(const Module& module) { return module_text(link(module), ""); }

std::string module_text(const Module& module, const std::string& folder) {
  const ConstantNames constants(module, TextNames::Style::python);
  std::string text;
  for (const Constant& constant : constants.constants())
    text += fmt::format("{} = {}\n", constants.of(constant), constant_call(constant, folder));
  text += text.empty() ? "@I.ir_module\nclass Module:" : "\n@I.ir_module\nclass Module:";
  TextNames taken;
  std::vector<std::string> names;
  FunctionNames by_own;
  for (const Function& function : module.functions)
    by_own.emplace(function.name, names.emplace_back(taken.take(function.name)));
  for (size_t at = 0; const Function& function : module.functions) {
    text += '\n';
    Printer(text, 1).function(alignments_to_annotations(function), names[at++], constants, &by_own);
  }
  return module.functions.empty() ? text + "\n    pass\n" : text;
}

}  // namespace loopwright
