#include "ir/equal.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "ir/text.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

/// A one-to-one pairing. What is not paired matches only itself.
template <class T>
class Pairing {
 public:
  void pair(const T& a, const T& b) {
    forward_[a] = b;
    backward_[b] = a;
  }
  bool matches(const T& a, const T& b) const {
    const std::equal_to<T> same;
    const auto ahead = forward_.find(a);
    const auto back = backward_.find(b);
    if (ahead == forward_.end()) return back == backward_.end() && same(a, b);
    return back != backward_.end() && same(ahead->second, b) && same(back->second, a);
  }

 private:
  using Map = absl::flat_hash_map<T, T, std::hash<T>, std::equal_to<T>>;
  Map forward_;
  Map backward_;
};

std::string first_line(const Stmt& stmt) {
  const std::string text = to_text(stmt);
  return text.substr(0, text.find('\n'));
}

/// One whose elements are not known goes by its name.
bool same_elements(const Constant& a, const Constant& b) {
  if (a.buffer().dtype() != b.buffer().dtype() || a.shape() != b.shape()) return false;
  if (!a.is_bound() || !b.is_bound()) return !a.is_bound() && !b.is_bound() && a.name() == b.name();
  const void* mine = a.data().raw_data();
  const void* theirs = b.data().raw_data();
  return mine == theirs || a.data().size() == 0 || std::memcmp(mine, theirs, a.data().bytes()) == 0;
}

/// Each method answers whether two parts match. The first that fails says how, and those around it
/// add where.
class Comparison {
 public:
  explicit Comparison(const Correspondence& given) {
    for (const auto& [a, b] : given.vars) vars_.pair(a, b);
    for (const auto& [a, b] : given.buffers) buffers_.pair(a, b);
  }

  template <class Tree>
  std::optional<Difference> run(const Tree& a, const Tree& b) {
    if (match(a, b)) return std::nullopt;
    std::reverse(places_.begin(), places_.end());
    if (!places_.empty()) {
      found_.description =
          fmt::format("in {}: {}", absl::StrJoin(places_, ", "), found_.description);
    }
    return found_;
  }

 private:
  bool differ(std::string description) {
    found_.description = std::move(description);
    return false;
  }
  bool differ(std::string_view a, std::string_view b) {
    return differ(fmt::format("{} versus {}", a, b));
  }
  template <class T>
  bool same(const T& a, const T& b, std::string_view what) {
    return a == b || differ(fmt::format("the {} differ", what));
  }
  template <class T>
  bool match(const std::vector<T>& a, const std::vector<T>& b, std::string_view what) {
    for (size_t at = 0; at < std::min(a.size(), b.size()); ++at) {
      if (!match(a[at], b[at])) return false;
    }
    return a.size() == b.size() || differ(fmt::format("{} {} versus {}", a.size(), what, b.size()));
  }
  bool match(const Body& a, const Body& b) { return match(a, b, "statements"); }

  bool bind(const Var& a, const Var& b) {
    vars_.pair(a, b);
    return a.type() == b.type() ||
           differ(fmt::format("{} of type {}", a.name(), to_string(a.type())),
                  fmt::format("{} of type {}", b.name(), to_string(b.type())));
  }

  bool declare(const Buffer& a, const Buffer& b, bool window = false) {
    buffers_.pair(a, b);
    const BufferInfo& x = a.info();
    const BufferInfo& y = b.info();
    if (same(x.dtype, y.dtype, "dtypes") && match(x.shape, y.shape, "dimensions") &&
        same(x.scope, y.scope, "scopes") &&
        (window || match(a.strides(), b.strides(), "strides")) &&
        same(x.alignment, y.alignment, "alignments") && same(x.swizzle, y.swizzle, "swizzles") &&
        same(x.stride_alignments, y.stride_alignments, "stride alignments")) {
      return true;
    }
    places_.push_back("buffer " + a.name());
    return false;
  }

  /// Constants stand for each other if their elements do, in whatever order they are listed.
  bool same_buffer(const Buffer& a, const Buffer& b) {
    if (buffers_.matches(a, b)) return true;
    const Constant* mine = functions_.first ? functions_.first->find_constant(a) : nullptr;
    const Constant* theirs = mine != nullptr ? functions_.second->find_constant(b) : nullptr;
    if (theirs == nullptr || !same_elements(*mine, *theirs)) return false;
    buffers_.pair(a, b);
    return true;
  }

  bool match(const Buffer& a, const Buffer& b) {
    return same_buffer(a, b) || differ("buffer " + a.name(), "buffer " + b.name());
  }

  bool same_node(const Expr& a, const Expr& b) {
    if (a.op() != b.op() || a.type() != b.type()) return false;
    if (a.op() == Op::var) return vars_.matches(a, b);
    // The read and write bits of a pointer are only a hint.
    if (a.op() != Op::pointer && a.value() != b.value()) return false;
    return a.name() == b.name() && a.operands().size() == b.operands().size() &&
           (!a.buffer().defined() || same_buffer(a.buffer(), b.buffer()));
  }

  bool match(const Expr& a, const Expr& b) {
    if (!a.defined() || !b.defined()) return same(a.defined(), b.defined(), "forms");
    if (a.type() != b.type()) {
      return differ(fmt::format("{} of type {}", to_string(a), to_string(a.type())),
                    fmt::format("{} of type {}", to_string(b), to_string(b.type())));
    }
    if (!same_node(a, b)) return differ(to_string(a), to_string(b));
    if (a.op() == Op::let) {
      return match(a.operand(1), b.operand(1)) &&
             bind(Var::from(a.operand(0)), Var::from(b.operand(0))) &&
             match(a.operand(2), b.operand(2));
    }
    for (size_t at = 0; at < a.operands().size(); ++at) {
      if (!match(a.operand(at), b.operand(at))) return false;
    }
    return true;
  }

  bool match(const Range& a, const Range& b) {
    return match(a.min, b.min) && match(a.extent, b.extent);
  }
  bool match(const Region& a, const Region& b) {
    return match(a.buffer, b.buffer) && match(a.ranges, b.ranges, "dimensions");
  }
  bool match(const std::optional<std::vector<Region>>& a,
             const std::optional<std::vector<Region>>& b) {
    if (a && b) return match(*a, *b, "declared regions");
    return (!a && !b) || differ("only one declares its regions");
  }
  bool match(const BlockIter& a, const BlockIter& b) {
    return same(a.kind, b.kind, "kinds of iterator") && match(a.domain, b.domain) &&
           match(a.binding, b.binding) && bind(a.var, b.var);
  }
  bool match(const LaunchAxis& a, const LaunchAxis& b) {
    return same(a.thread, b.thread, "thread axes") && match(a.extent, b.extent) &&
           bind(a.var, b.var);
  }

  bool match(const For& a, const For& b) {
    return match(a.range, b.range) && same(a.kind, b.kind, "kinds of loop") &&
           same(a.thread, b.thread, "thread axes") &&
           same(a.annotations, b.annotations, "annotations") && same(a.marks, b.marks, "marks") &&
           bind(a.var, b.var) && match(a.body, b.body);
  }
  bool match(const Block& a, const Block& b) {
    return match(a.predicate, b.predicate) && match(a.iters, b.iters, "iterators") &&
           match(a.reads, b.reads) && match(a.writes, b.writes) &&
           same(a.trusted, b.trusted, "trusted flags") &&
           same(a.annotations, b.annotations, "annotations") &&
           match(a.init, b.init, "statements of init") && match(a.body, b.body);
  }
  bool match(const If& a, const If& b) {
    return match(a.condition, b.condition) && match(a.then_body, b.then_body) &&
           match(a.else_body, b.else_body);
  }
  bool match(const Store& a, const Store& b) {
    return match(a.buffer, b.buffer) && match(a.indices, b.indices, "indices") &&
           match(a.value, b.value) && same(a.mode, b.mode, "modes") &&
           match(a.round, b.round, "indices of the round");
  }
  bool match(const Evaluate& a, const Evaluate& b) { return match(a.value, b.value); }
  bool match(const Let& a, const Let& b) { return match(a.value, b.value) && bind(a.var, b.var); }
  bool match(const Alloc& a, const Alloc& b) {
    return same(a.storage, b.storage, "kinds of storage") && declare(a.buffer, b.buffer);
  }
  bool match(const Free& a, const Free& b) { return match(a.buffer, b.buffer); }
  bool match(const View& a, const View& b) {
    return match(a.source, b.source) && match(a.offset, b.offset) &&
           match(a.window, b.window, "dimensions") &&
           declare(a.buffer, b.buffer, !a.offset.defined());
  }
  bool match(const Copy& a, const Copy& b) {
    return match(a.destination, b.destination) && match(a.source, b.source);
  }
  bool match(const Launch& a, const Launch& b) {
    return match(a.axes, b.axes, "axes") && match(a.body, b.body);
  }
  bool match(const CallArgument& a, const CallArgument& b) {
    return a.buffer.defined() ? match(a.buffer, b.buffer) : match(a.scalar, b.scalar);
  }
  bool match(const FunctionCall& a, const FunctionCall& b) {
    if (a.callee != b.callee && callees_.emplace(a.callee.get(), b.callee.get()).second) {
      Comparison inner({});
      inner.callees_.swap(callees_);
      const std::optional<Difference> difference = inner.run(a.function(), b.function());
      inner.callees_.swap(callees_);
      if (difference) {
        found_ = *difference;
        places_.push_back("the call of " + a.function().name);
        return false;
      }
    }
    return match(a.arguments, b.arguments, "arguments");
  }

  template <class... Kinds>
  bool match_as(const Stmt& a, const Stmt& b) {
    if (a.kind() != b.kind()) return differ(first_line(a), first_line(b));
    return ((a.kind() == Kinds::kKind && match(*a.as<Kinds>(), *b.as<Kinds>())) || ...);
  }

  bool match(const Stmt& a, const Stmt& b) {
    if (match_as<For, Block, If, Store, Evaluate, Let, Alloc, Free, View, Copy, Launch,
                 FunctionCall>(a, b)) {
      return true;
    }
    if (!found_.first.known()) found_.first = a.location();
    if (!found_.second.known()) found_.second = b.location();
    if (const For* loop = a.as<For>()) places_.push_back("loop " + loop->var.name());
    if (const Block* block = a.as<Block>()) places_.push_back("block \"" + block->name + "\"");
    if (const Store* store = a.as<Store>())
      places_.push_back("the store to " + store->buffer.name());
    return false;
  }

  bool match(const Param& a, const Param& b) {
    if (a.buffer.defined() != b.buffer.defined()) {
      return differ(fmt::format("only one of {} and {} is a tensor", a.name(), b.name()));
    }
    return a.buffer.defined() ? declare(a.buffer, b.buffer) : match(a.scalar, b.scalar);
  }

  bool match(const Function& a, const Function& b) {
    functions_ = {&a, &b};
    const std::vector<Var> mine = signature_vars(a);
    const std::vector<Var> theirs = signature_vars(b);
    if (!same(a.sizes.size(), b.sizes.size(), "numbers of sizes")) return false;
    for (size_t at = 0; at < std::min(mine.size(), theirs.size()); ++at) {
      if (!bind(mine[at], theirs[at])) return false;
    }
    return match(a.params, b.params, "parameters") && match(a.facts, b.facts, "facts") &&
           same(a.annotations, b.annotations, "annotations") && match(a.root, b.root) &&
           match(a.results, b.results, "results");
  }

  /// The sizes and scalars in the order that the parameters show them, since the order in which a
  /// function lists its sizes means nothing.
  static std::vector<Var> signature_vars(const Function& function) {
    std::vector<Var> vars;
    const auto add = [&](const Expr& expr) {
      for (const Var& var : free_vars(expr)) {
        const auto is_it = [&](const Var& other) { return other.same_as(var); };
        if (std::none_of(vars.begin(), vars.end(), is_it)) vars.push_back(var);
      }
    };
    for (const Param& param : function.params) {
      if (param.scalar.defined()) {
        add(param.scalar);
        continue;
      }
      for (const Expr& extent : param.buffer.shape()) add(extent);
      for (const Expr& stride : param.buffer.info().strides) add(stride);
    }
    for (const Var& size : function.sizes) add(size);
    return vars;
  }

  Pairing<Expr> vars_;
  Pairing<Buffer> buffers_;
  std::pair<const Function*, const Function*> functions_;
  std::set<std::pair<const Callee*, const Callee*>> callees_;  ///< Those that have been compared.
  Difference found_;
  std::vector<std::string> places_;  ///< Innermost first.
};

}  // namespace

std::string to_string(const Difference& difference) {
  const auto& [description, first, second] = difference;
  if (!first.known() && !second.known()) return description;
  return fmt::format("{} ({} and {})", description, to_string(first), to_string(second));
}

std::optional<Difference> find_difference(const Expr& a, const Expr& b,
                                          const Correspondence& given) {
  return Comparison(given).run(a, b);
}

std::optional<Difference> find_difference(const Stmt& a, const Stmt& b,
                                          const Correspondence& given) {
  return Comparison(given).run(a, b);
}

std::optional<Difference> find_difference(const Function& a, const Function& b) {
  return Comparison({}).run(a, b);
}

bool structural_equal(const Expr& a, const Expr& b) { return !find_difference(a, b); }
bool structural_equal(const Stmt& a, const Stmt& b) { return !find_difference(a, b); }
bool structural_equal(const Function& a, const Function& b) { return !find_difference(a, b); }

}  // namespace loopwright
