#pragma once

#include <deque>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "ir/interpreter.h"
#include "ir/interpreter/memory.h"

// The interpreter translates the IR once into a tree of closures, in which every variable is the
// address of a cell and every buffer that of an Array. Running then looks nothing up and allocates
// nothing. A vector is evaluated one lane at a time: the closures read the lane from a cell.

namespace loopwright::interpreter {

struct Closure {
  virtual ~Closure() = default;
  virtual Word run() = 0;
};

/// A translated expression or statement. Variables and constants are cells, and need no call.
struct Code {
  const Word* cell = nullptr;
  Closure* closure = nullptr;

  Word operator()() const { return cell != nullptr ? *cell : closure->run(); }
};

/// A statement and those around it, for reports.
struct Site {
  const Site* parent = nullptr;
  Stmt stmt;
};

/// The translated indices of an element.
struct Element {
  const Array* array;
  std::vector<Code> indices;
  const Site* site;
  const char* action;  ///< "read" or "write".
};

class Machine {
 public:
  explicit Machine(const InterpreterOptions& options) : options_(options) {}

  /// The cells of a variable, one for each lane; made at its first binding.
  Word* bind(const Var& var);
  /// The array of a buffer that is new, and that has memory of its own unless `source` is given.
  Array& declare(const Buffer& buffer, const Array* source = nullptr);
  Array& array_of(const Buffer& buffer) const;

  Code translate(const Expr& expr);
  Code translate(const Body& body);

 private:
  template <class Function>
  Code make(Function function) {
    struct Node final : Closure {
      explicit Node(Function own) : call(std::move(own)) {}
      Word run() override {
        if constexpr (std::is_void_v<decltype(call())>) {
          call();
          return 0;
        } else {
          return call();
        }
      }
      Function call;
    };
    return {nullptr, closures_.emplace_back(std::make_unique<Node>(std::move(function))).get()};
  }

  // machine.cc
  Word* new_cells(size_t count);
  Code constant(Word value);
  const Word* cells_of(const Expr& var) const;
  /// Throws `error`, with the place and the iteration of `site`.
  [[noreturn]] void fail(Error error, const Site* site) const;
  [[noreturn]] void fail_access(const Element& element, std::string_view problem) const;
  [[noreturn]] void fail_bounds(const Element& element) const;

  // expressions.cc
  std::vector<Code> translate(std::span<const Expr> exprs);
  Code translate_var(const Expr& var);
  Code translate_cast(const Expr& expr);
  Code translate_reinterpret(const Expr& expr);
  Code translate_once(const Expr& scalar);
  Code translate_special(const Expr& expr);
  Code index_operator(Op op, Code a, Code b);
  Code float_operator(Op op, Code a, Code b);
  Code translate_operator(const Expr& expr);
  Code translate_call(const Expr& call);
  /// Evaluates every lane of `value` into `cells`.
  Code assign(Word* cells, const Expr& value);

  // accesses.cc
  Element element(const Buffer& buffer, std::span<const Expr> indices, const char* action);
  inline int64_t locate(const Element& element, int64_t width) const;
  Code translate_load(const Expr& load);
  Code translate_pointer(const Expr& pointer);
  Code mark_declared_writes(const Array& array);
  Code translate(const Store& store);
  Code check_unique(const Store& store);
  Code translate_move(const Store& store);
  Code translate(const Copy& copy);
  Code translate(const Alloc& alloc);
  Code translate(const Free& free);
  Code translate(const View& view);
  Code translate_window(const View& view);
  Code lay_out(Array& array);

  // statements.cc
  Code sequence(std::vector<Code> steps);
  Code repeat(Word* counter, const Range& range, Code body, bool backwards);
  Code translate(const For& loop);
  Code translate(const Block& block);
  Code translate(const Launch& launch);
  Code translate(const If& branch);
  Code translate(const Stmt& stmt);

  const InterpreterOptions& options_;
  const Site* site_ = nullptr;  ///< The statement that is being translated.
  Word lane_ = 0;
  std::unordered_map<Expr, Word*> variables_;
  std::unordered_map<Buffer, Array*> buffers_;
  std::vector<std::unique_ptr<Closure>> closures_;
  std::vector<std::unique_ptr<Word[]>> cells_;
  std::deque<Site> sites_;
  std::deque<Array> arrays_;
  std::deque<Memory> memories_;
};

}  // namespace loopwright::interpreter
