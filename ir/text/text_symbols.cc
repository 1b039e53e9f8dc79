#include "ir/text/text_symbols.h"

namespace loopwright {

const Symbol* Symbols::find(const std::string& name) {
  const auto own = visible_.find(name);
  if (own != visible_.end() && own->second != nullptr) return own->second;
  if (outer_ == nullptr) return nullptr;
  const auto shared = outer_->visible_.find(name);
  if (shared == outer_->visible_.end() || shared->second == nullptr) return nullptr;
  if (!shared->second->declaration) return shared->second;
  // A size that the file declares is another variable in each function, whatever scope is open.
  declarations_.push_back({Var::from(shared->second->value).fresh(name)});
  imported_.push_back(
      {.value = declarations_.back().size, .declaration = declarations_.size() - 1});
  return visible_[name] = &imported_.back();
}

void Symbols::bind(const std::string& name, Symbol symbol) {
  const Symbol*& visible = visible_[name];
  visible = &entries_.emplace_back(Entry{name, std::move(symbol), visible}).symbol;
}

void Symbols::declare_size(const Var& size) {
  bind(size.name(), {.value = size, .declaration = declarations_.size()});
  declarations_.push_back({size});
}

const Expr& Symbols::use(const Symbol& symbol) {
  if (symbol.declaration) declarations_[*symbol.declaration].used = true;
  return symbol.value;
}

bool Symbols::is_unused_declaration(const Symbol& symbol) const {
  return symbol.declaration && !declarations_[*symbol.declaration].used;
}

std::vector<Var> Symbols::sizes() const {
  std::vector<Var> used;
  for (const Declaration& declaration : declarations_) {
    if (declaration.used) used.push_back(declaration.size);
  }
  return used;
}

void Symbols::close_scope(size_t mark) {
  for (; entries_.size() > mark; entries_.pop_back()) {
    visible_[entries_.back().name] = entries_.back().hidden;
  }
}

}  // namespace loopwright
