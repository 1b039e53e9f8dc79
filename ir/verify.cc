#include "ir/verify.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "ir/analysis/lifetimes.h"
#include "ir/analysis/pointers.h"
#include "ir/analysis/view.h"
#include "ir/analysis/written.h"
#include "ir/calls/binding.h"
#include "ir/operators.h"
#include "ir/sizes.h"
#include "ir/text.h"
#include "ir/text/dim_align.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

/// A chain of views nests in a flat body, and is followed by recursion.
constexpr int kMaxViewDepth = 1000;

template <class... Arguments>
[[noreturn]] void reject(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error(ErrorCode::invalid_program,
              fmt::format(format, std::forward<Arguments>(arguments)...));
}

bool surely_differ(const Expr& a, const Expr& b) {
  return a.as_int() && b.as_int() && a.as_int() != b.as_int();
}

/// The variables or buffers that have been declared, and which of them are in scope.
template <class T>
class Declarations {
 public:
  void declare(const T& item) {
    if (!visible_.emplace(item, true).second) reject("{} is declared twice", item.name());
    open_.push_back(item);
  }
  void use(const T& item) const {
    const auto found = visible_.find(item);
    if (found == visible_.end()) reject("{} is used, but is not declared there", item.name());
    if (!found->second) reject("{} is used outside its scope", item.name());
  }
  bool visible(const T& item) const {
    const auto found = visible_.find(item);
    return found != visible_.end() && found->second;
  }
  /// Lets the last declaration be made again.
  void forget_last() {
    visible_.erase(open_.back());
    open_.pop_back();
  }
  size_t mark() const { return open_.size(); }
  void close(size_t mark) {
    for (; open_.size() > mark; open_.pop_back()) visible_[open_.back()] = false;
  }

 private:
  absl::flat_hash_map<T, bool, std::hash<T>, std::equal_to<T>> visible_;
  std::vector<T> open_;
};

class Verifier {
 public:
  Verifier(const Function& function, Stage stage) : function_(function), stage_(stage) {}

  void run() {
    check_signature();
    const Block* root = function_.root.defined() ? function_.root.as<Block>() : nullptr;
    if (root == nullptr || !root->iters.empty() || !root->init.empty() ||
        !root->predicate.is_constant(1)) {
      reject("the root of {} must be a block with no iterator, init or predicate", function_.name);
    }
    if (root->name != "root") reject("the root of {} must be named \"root\"", function_.name);
    check_declarations(*root);
    for (const Stmt& stmt : root->body) check(stmt);
    check_results();
    check_constants();
    verify_lifetimes(function_);
  }

 private:
  /// The buffer whose storage a view is in, and how many views lead there.
  struct Origin {
    Buffer owner;
    int depth = 0;
  };

  void check_signature() {
    absl::flat_hash_set<std::string_view> names;
    const auto claim = [&](const std::string& name) {
      if (!names.insert(name).second) reject("two parameters or sizes are named {}", name);
    };
    for (const Param& param : function_.params) {
      if (!param.buffer.defined() && !param.scalar.defined()) reject("a parameter is undefined");
      claim(param.name());
      if (param.buffer.defined()) continue;
      if (param.scalar.type().lanes != 1) reject("parameter {} is a vector", param.name());
      if (const DType type = param.scalar.dtype(); is_storage(type)) {
        reject("scalar parameter {} has the storage type {}: pass it as {}", param.name(),
               to_string(type), to_string(operand_type_of(type)));
      }
      vars_.declare(param.scalar);
    }
    for (const Var& size : function_.sizes) {
      if (size.type() != DType::index) reject("size {} is not an index", size.name());
      if (vars_.visible(size)) continue;
      claim(size.name());
      vars_.declare(size);
    }
    signature_ = vars_;
    for (const Param& param : function_.params) {
      if (param.buffer.defined()) declare(param.buffer);
    }
    for (const Constant& constant : function_.constants) declare(constant.buffer());
    for (const Expr& fact : function_.facts) {
      if (fact.type() != boolean || !fact.is_pure() || foreign_var(fact).defined()) {
        reject("the fact {} is not a condition on sizes and scalar parameters", to_string(fact));
      }
      check(fact);
    }
    check_sizes();
  }

  void check_sizes() const {
    const std::vector<SizeSource> sources = size_sources(function_);
    for (const Var& size : function_.sizes) {
      const auto gives = [&](const SizeSource& source) { return source.size.same_as(size); };
      if (std::any_of(sources.begin(), sources.end(), gives)) continue;
      throw Error(ErrorCode::invalid_program,
                  fmt::format("a call cannot take size {} from its arguments", size.name()))
          .with_help("make it an extent of a tensor parameter, or a scalar parameter");
    }
  }

  void check_results() const {
    const std::vector<Buffer>& results = function_.results;
    for (const Buffer& result : results) {
      if (!buffers_.visible(result) || function_.is_given(result)) {
        reject("the result {} is no temporary or view of the outermost body", result.name());
      }
      if (std::count(results.begin(), results.end(), result) > 1) {
        reject("{} is returned twice", result.name());
      }
    }
  }

  void check_constants() const {
    if (function_.constants.empty()) return;
    const std::unordered_set<Buffer> written = written_owners(function_.root, views_);
    for (const Constant& constant : function_.constants) {
      if (written.contains(constant.buffer())) reject_write(constant.buffer());
    }
    for (const Buffer& result : function_.results) {
      if (function_.find_constant(views_.owner(result)) == nullptr) continue;
      throw Error(ErrorCode::invalid_program,
                  fmt::format("the result {} is a view of the constant {}", result.name(),
                              views_.owner(result).name()))
          .with_help("return a copy of it");
    }
  }

  [[noreturn]] void reject_write(const Buffer& constant) const {
    Stmt writer = function_.root;
    walk_pruned(function_.root, [&](const Stmt& stmt) {
      const bool writes = written_owners(stmt, views_).contains(constant);
      if (writes) writer = stmt;
      return writes;
    });
    const FunctionCall* call = writer.as<FunctionCall>();
    const bool pointed = call == nullptr && has_pointer(writer) && writer.kind() != StmtKind::block;
    throw Error(ErrorCode::invalid_program,
                fmt::format("{} is a constant, and {} it", constant.name(),
                            call != nullptr ? call->function().name + " writes" : "this may write"))
        .at(writer.location())
        .with_help(pointed ? "declare the reads and writes of the block that takes the pointer"
                           : "write to a copy of it");
  }

  void check(const FunctionCall& call) {
    for (const CallArgument& argument : call.arguments) {
      if (argument.buffer.defined()) buffers_.use(argument.buffer);
    }
    bind_call(call, views_);
  }

  /// A variable of `expr` that is not in the signature, if there is one.
  Var foreign_var(const Expr& expr) const {
    if (expr.op() == Op::constant) return {};
    for (const Var& var : free_vars(expr)) {
      if (!signature_.visible(var)) return var;
    }
    return {};
  }

  void declare(const Buffer& buffer) {
    for (const auto* exprs : {&buffer.shape(), &buffer.info().strides}) {
      for (const Expr& expr : *exprs) {
        if (const Var var = foreign_var(expr); var.defined()) {
          reject("the shape or strides of {} use {}, which is no size or scalar parameter",
                 buffer.name(), var.name());
        }
        check(expr);
      }
    }
    buffers_.declare(buffer);
  }

  void check(const Expr& expr) {
    if (expr.op() == Op::var) return vars_.use(expr);
    if (expr.op() == Op::let) {
      // An expression may be shared, so its variable may be bound again once it is out of scope.
      check(expr.operand(1));
      vars_.declare(expr.operand(0));
      check(expr.operand(2));
      return vars_.forget_last();
    }
    if (expr.buffer().defined()) buffers_.use(expr.buffer());
    for (const Expr& operand : expr.operands()) check(operand);
  }

  void check(const Range& range) {
    check(range.min);
    check(range.extent);
  }

  void check(const Body& body) {
    const size_t vars = vars_.mark();
    const size_t buffers = buffers_.mark();
    for (const Stmt& stmt : body) check(stmt);
    vars_.close(vars);
    buffers_.close(buffers);
  }

  void check(const For& loop) {
    if (stage_ == Stage::lowered && loop.kind == LoopKind::thread_bound) {
      reject("loop {} of a lowered function is bound to a thread", loop.var.name());
    }
    check(loop.range);
    const size_t mark = vars_.mark();
    vars_.declare(loop.var);
    check(loop.body);
    vars_.close(mark);
  }

  /// All of a block but its statements. Its iterators stay declared.
  void check_declarations(const Block& block) {
    if (!blocks_.insert(block.id.identity()).second)
      reject("block \"{}\" occurs twice", block.name);
    refuse_alignment_annotation(block.annotations, ErrorCode::invalid_program);
    check(block.predicate);
    for (const BlockIter& iter : block.iters) check(iter.binding);
    for (const BlockIter& iter : block.iters) {
      check(iter.domain);
      vars_.declare(iter.var);
    }
    for (const auto* regions : {&block.reads, &block.writes}) {
      if (!*regions) continue;
      for (const Region& region : **regions) {
        buffers_.use(region.buffer);
        for (const Range& range : region.ranges) check(range);
      }
    }
  }

  void check(const Block& block) {
    if (stage_ == Stage::lowered) reject("a lowered function has block \"{}\"", block.name);
    const size_t mark = vars_.mark();
    check_declarations(block);
    check(block.init);
    check(block.body);
    vars_.close(mark);
  }

  void check(const Launch& launch) {
    if (stage_ == Stage::scheduled) reject("only a lowered function may launch a kernel");
    if (in_kernel_) reject("kernel {} is launched inside another", launch.name);
    for (const LaunchAxis& axis : launch.axes) {
      check(axis.extent);
      const auto same_axis = [&](const LaunchAxis& other) { return other.thread == axis.thread; };
      if (std::count_if(launch.axes.begin(), launch.axes.end(), same_axis) > 1) {
        reject("kernel {} has the axis {} twice", launch.name, to_string(axis.thread));
      }
    }
    const size_t mark = vars_.mark();
    for (const LaunchAxis& axis : launch.axes) vars_.declare(axis.var);
    in_kernel_ = true;
    check(launch.body);
    in_kernel_ = false;
    vars_.close(mark);
  }

  void check(const Alloc& alloc) {
    if (alloc.storage != Storage::scoped && (stage_ == Stage::scheduled || in_kernel_)) {
      reject("{} is allocated on a heap, which only lowered host code may do", alloc.buffer.name());
    }
    declare(alloc.buffer);
  }

  void check(const View& view) {
    declare(view.buffer);
    if (view.buffer == view.source) reject("{} is a view of itself", view.buffer.name());
    const auto outer = origins_.find(view.source);
    Origin origin = outer == origins_.end() ? Origin{view.source} : outer->second;
    if (++origin.depth > kMaxViewDepth) {
      throw Error(ErrorCode::limit, fmt::format("views of {} are nested more than {} deep",
                                                origin.owner.name(), kMaxViewDepth));
    }
    origins_.emplace(view.buffer, origin);
    if (view.offset.defined()) return check_reach(view, origin.owner);
    const std::vector<size_t> axes = window_axes(view);
    for (size_t at = 0; at < axes.size(); ++at) {
      const Expr& extent = view.window[axes[at]].extent;
      if (!surely_differ(view.buffer.shape()[at], extent.as_int() ? max(extent, 0) : extent))
        continue;
      reject("the shape of {} is not that of its window in {}", view.buffer.name(),
             view.source.name());
    }
  }

  /// Rejects a strided view that surely leaves its storage.
  static void check_reach(const View& view, const Buffer& owner) {
    const auto end_of = [](const Buffer& buffer, Expr last) {
      const std::vector<Expr> strides = buffer.strides();
      for (size_t at = 0; at < strides.size(); ++at) {
        last = last + max((buffer.shape()[at] - 1) * strides[at], 0);
      }
      return ceildiv((last + 1) * size_of(buffer.dtype()), packing_of(buffer.dtype())).as_int();
    };
    if (view.buffer.element_count().as_int().value_or(0) == 0) return;
    const std::optional<int64_t> needed = end_of(view.buffer, view.offset);
    const std::optional<int64_t> held = end_of(owner, 0);
    if (needed && held && *needed > *held) {
      reject("the view {} is out of bounds: it reaches byte {} of {}, which has {}",
             view.buffer.name(), *needed, owner.name(), *held);
    }
  }

  void check(const Copy& copy) {
    buffers_.use(copy.source);
    buffers_.use(copy.destination);
    if (copy.source == copy.destination) reject("{} is copied onto itself", copy.source.name());
    for (size_t at = 0; at < copy.source.rank(); ++at) {
      if (!surely_differ(copy.source.shape()[at], copy.destination.shape()[at])) continue;
      reject("{} is copied to {}, which has another shape", copy.source.name(),
             copy.destination.name());
    }
  }

  void check_fields(const Stmt& stmt) {
    if (const For* loop = stmt.as<For>()) return check(*loop);
    if (const Block* block = stmt.as<Block>()) return check(*block);
    if (const Launch* launch = stmt.as<Launch>()) return check(*launch);
    for_each_child(
        stmt, [&](const Expr& expr) { check(expr); }, [&](const Body& body) { check(body); });
    if (const Store* store = stmt.as<Store>()) buffers_.use(store->buffer);
    if (const Free* free = stmt.as<Free>()) buffers_.use(free->buffer);
    if (const Let* let = stmt.as<Let>()) vars_.declare(let->var);
    if (const Alloc* alloc = stmt.as<Alloc>()) check(*alloc);
    if (const Copy* copy = stmt.as<Copy>()) check(*copy);
    if (const View* view = stmt.as<View>()) {
      buffers_.use(view->source);
      check(*view);
      views_.add(stmt);
    }
    if (const FunctionCall* call = stmt.as<FunctionCall>()) check(*call);
  }

  void check(const Stmt& stmt) {
    try {
      check_fields(stmt);
    } catch (Error& error) {
      const Block* block = stmt.as<Block>();
      if (block != nullptr && error.witness().empty()) {
        error.with_witness(fmt::format("in block \"{}\"", block->name));
      }
      error.at(stmt.location());
      throw;
    }
  }

  const Function& function_;
  Stage stage_;
  bool in_kernel_ = false;
  Declarations<Expr> vars_;
  Declarations<Expr> signature_;
  Declarations<Buffer> buffers_;
  absl::flat_hash_set<const void*> blocks_;
  std::unordered_map<Buffer, Origin> origins_;
  Views views_;
};

}  // namespace

void verify(const Function& function, Stage stage) {
  try {
    Verifier(function, stage).run();
  } catch (Error& error) {
    if (function.root.defined()) error.at(function.root.location());
    throw;
  }
}

}  // namespace loopwright
