#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/buffer.h"
#include "ir/text/bare_integer.h"

namespace loopwright {

/// What a name in a program stands for: a buffer, or else a value.
struct Symbol {
  Expr value;
  Buffer buffer;
  Expr offset = 0;           ///< Of a strided view, in its storage.
  bool is_window = false;    ///< Its `data` and `elem_offset` count from its own first element.
  bool is_constant = false;  ///< The name alone stands for its `data` too.
  /// Set for a name that is declared with no value, as in `n = T.int32()`. It is a size if it is
  /// used, unless a window gives it a value first.
  std::optional<size_t> declaration;
  std::optional<BareInteger> wide = {};  ///< The exact value of a bare integer that is no index.
  std::shared_ptr<const Error> unknown = {};  ///< Why a constant of the file has lost its value.
};

/// The names in scope while a program is read.
class Symbols {
 public:
  /// `outer` has the names of the file, and must outlive this.
  explicit Symbols(const Symbols* outer = nullptr) : outer_(outer) {}

  /// Null if the name is not in scope. The pointer lasts until the name's scope closes.
  const Symbol* find(const std::string& name);
  void bind(const std::string& name, Symbol symbol);
  void declare_size(const Var& size);

  /// The symbol's value. Taking that of a declared name makes it a size.
  const Expr& use(const Symbol& symbol);
  bool is_unused_declaration(const Symbol& symbol) const;
  /// The declared names that were used, in order of declaration.
  std::vector<Var> sizes() const;

  size_t open_scope() const { return entries_.size(); }
  void close_scope(size_t mark);

 private:
  struct Entry {
    std::string name;
    Symbol symbol;
    const Symbol* hidden;
  };
  struct Declaration {
    Var size;
    bool used = false;
  };

  const Symbols* outer_;
  std::deque<Entry> entries_;
  std::deque<Symbol> imported_;
  std::unordered_map<std::string, const Symbol*> visible_;
  std::vector<Declaration> declarations_;
};

}  // namespace loopwright
