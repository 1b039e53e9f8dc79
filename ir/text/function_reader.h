#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_map>

#include "ir/function.h"
#include "ir/text/buffer_reader.h"
#include "ir/text/module_scope.h"

namespace loopwright {

/// Turns the syntax of one `@T.prim_func` into a function, which it does not verify.
class FunctionReader {
 public:
  using Node = python::Node;
  using Statement = python::Statement;

  /// `globals` has the names of the file that `origin` names.
  FunctionReader(const Symbols& globals, const ModuleScope& module, Location origin)
      : module_(module), symbols_(&globals), origin_(std::move(origin)) {}

  Function read(const Statement& definition);

 private:
  using Statements = std::span<const Statement>;

  /// Where a statement is, which decides what it may say.
  struct Context {
    Body& body;
    Block* block = nullptr;  ///< Set directly in a block.
    bool top = false;        ///< Directly in the function, or in its root block.
  };

  // The signature and what is said of the whole function, in function_reader.cc.
  void signature(const Statement& definition);
  Var scalar(const python::Parameter& parameter, bool in_shape);
  bool declare_sizes(const Statement& statement);
  bool match_parameter(const Statement& statement);
  bool function_call(const Node& call, const std::string& name, const Context& context);
  void assume(const Node& condition, const Context& context, bool asserted);
  void results(const Statement& statement, bool last, const Context& context);

  // Blocks, in block_reader.cc.
  void with(const Statement& statement, bool last, const Context& context);
  void block(const Statement& statement, bool last, const Context& context);
  void axes(const Statement& statement, std::string_view kind, Block& block);
  void remap(const Statement& statement, Block& block);
  void add_iterator(const Node& target, BlockIter iter, DType spelled, Block& block);
  bool block_call(const Node& call, const std::string& name, Block* block);
  void regions(const Node& call, std::optional<std::vector<Region>>& declared);
  void launch(const Statement& statement, const Context& context);
  LaunchAxis launch_axis(const Node& call, const Node& target);

  // Calls and constants, in module_scope.cc.
  bool module_statement(const Statement& statement, const Context& context);
  CallArgument argument(const Node& node, const Param& param, const Statement& statement,
                        const Context& context);
  void declare_constant(const Node& target, const Node& call);
  void list_shared_constants();

  // Other statements, in stmt_reader.cc.
  Body body(Statements statements);
  void statements(Statements list, const Context& context);
  void statement(const Statement& statement, bool last, const Context& context);
  void expression(const Statement& statement, const Context& context);
  void assignment(const Statement& statement, const Context& context);
  void stores_of_mode(const Statement& statement, StoreMode mode, const Context& context);
  void let(const Statement& statement, const Context& context);
  Expr read_now(const Expr& untyped, const Statement& statement, const Context& context);
  Stmt loop(const Statement& statement);
  For loop_header(const Node& target, const Node& call);
  Stmt nest(std::vector<For> loops, Statements inner, const Location& place);
  Stmt thread_loop(const Statement& statement, Statements inner);
  Thread thread(const Node& node);
  static const std::string& target_name(const Node& target);
  static void add_annotations(const Node& dict, Annotations& annotations);

  Location place(const Statement& statement) const { return python::locate(origin_, statement); }

  const ModuleScope& module_;
  std::unordered_set<std::string> class_aliases_;
  Symbols symbols_;
  ExprReader exprs_{symbols_};
  BufferReader buffers_{symbols_, exprs_};
  Location origin_;
  Function function_;
  bool root_spelled_ = false;
  int depth_ = 0;
  std::vector<Var> scalar_sizes_;
  std::optional<std::vector<Var>> listed_sizes_;
  std::unordered_map<std::string, size_t> handles_;  ///< Positions of those not matched yet.
  std::unordered_map<std::string, Thread> env_threads_;
  std::unordered_map<Expr, Range> domains_;  ///< Of loop variables and block iterators.
};

}  // namespace loopwright
