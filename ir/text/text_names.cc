#include "ir/text/text_names.h"

#include "ir/python/python_lexer.h"

namespace loopwright {
namespace {

std::string to_identifier(std::string_view hint) {
  std::string name = hint.empty() || (hint[0] >= '0' && hint[0] <= '9') ? "v" : "";
  while (!hint.empty()) {
    const size_t length = python::name_character(hint);
    name += length == 0 ? "_" : hint.substr(0, length);
    hint.remove_prefix(std::max<size_t>(length, 1));
  }
  const bool reserved = python::is_keyword(name) || name == "T" || name == "range";
  return reserved ? name + "_" : name;
}

}  // namespace

std::string TextNames::take(std::string_view hint) {
  Taken taken{.stem = style_ == Style::python ? to_identifier(hint) : std::string(hint)};
  taken.name = taken.stem;
  while (!next_suffix_.try_emplace(taken.name, 1).second) {
    taken.suffix = next_suffix_[taken.stem]++;
    taken.name = taken.stem + "_" + std::to_string(taken.suffix);
  }
  return taken_.emplace_back(std::move(taken)).name;
}

const std::string& TextNames::of(const Expr& var) const {
  const auto found = vars_.find(var);
  return found == vars_.end() ? var.name() : found->second;
}

const std::string& TextNames::of(const Buffer& buffer) const {
  const auto found = buffers_.find(buffer);
  return found == buffers_.end() ? buffer.name() : found->second;
}

void TextNames::close_scope(size_t mark) {
  for (; taken_.size() > mark; taken_.pop_back()) {
    const Taken& last = taken_.back();
    next_suffix_.erase(last.name);
    if (last.suffix != 0) next_suffix_[last.stem] = last.suffix;
  }
}

}  // namespace loopwright
