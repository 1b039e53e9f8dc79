#include "ir/interpreter/machine.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>

namespace loopwright::interpreter {
namespace {

[[noreturn]] void undeclared(const std::string& name) {
  throw Error(ErrorCode::invalid_program, fmt::format("{} is used but not declared", name));
}

}  // namespace

Word* Machine::new_cells(size_t count) {
  return cells_.emplace_back(std::make_unique<Word[]>(count)).get();
}

Code Machine::constant(Word value) { return {&(*new_cells(1) = value)}; }

Word* Machine::bind(const Var& var) {
  Word*& cells = variables_[var];
  if (cells == nullptr) cells = new_cells(var.type().lanes);
  return cells;
}

const Word* Machine::cells_of(const Expr& var) const {
  const auto found = variables_.find(var);
  if (found == variables_.end()) undeclared(var.name());
  return found->second;
}

Array& Machine::declare(const Buffer& buffer, const Array* source) {
  Array& array = arrays_.emplace_back();
  array.buffer = buffer;
  array.memory = source != nullptr ? source->memory : &memories_.emplace_back();
  array.dimensions.resize(buffer.rank());
  buffers_[buffer] = &array;
  return array;
}

Array& Machine::array_of(const Buffer& buffer) const {
  const auto found = buffers_.find(buffer);
  if (found == buffers_.end()) undeclared(buffer.name());
  return *found->second;
}

void Machine::fail(Error error, const Site* site) const {
  std::vector<std::string> loops;  // Innermost first.
  std::string block;
  const auto add = [&](const Var& var) {
    loops.push_back(fmt::format("{}={}", var.name(), *cells_of(var)));
  };
  for (const Site* at = site; at != nullptr; at = at->parent) {
    error.at(at->stmt.location());
    if (const Block* own = at->stmt.as<Block>(); own != nullptr && block.empty()) block = own->name;
    if (at == site) continue;
    if (const For* loop = at->stmt.as<For>()) add(loop->var);
    if (const Launch* launch = at->stmt.as<Launch>()) {
      for (size_t axis = launch->axes.size(); axis > 0; --axis) add(launch->axes[axis - 1].var);
    }
  }
  std::reverse(loops.begin(), loops.end());
  std::vector<std::string> parts;
  if (!block.empty()) parts.push_back(fmt::format("in block \"{}\"", block));
  if (!loops.empty()) parts.push_back(fmt::format("at iteration ({})", absl::StrJoin(loops, ", ")));
  throw error.with_witness(absl::StrJoin(parts, ", "));
}

void Machine::fail_access(const Element& element, std::string_view problem) const {
  std::vector<Word> indices;
  for (const Code& index : element.indices) indices.push_back(index());
  fail(Error(ErrorCode::fault,
             fmt::format("the {} of {}[{}] {}", element.action, element.array->buffer.name(),
                         absl::StrJoin(indices, ", "), problem)),
       element.site);
}

void Machine::fail_bounds(const Element& element) const {
  const Array& array = *element.array;
  if (array.memory->freed) fail_access(element, "is a use after free");
  for (size_t at = 0; at < element.indices.size(); ++at) {
    if (within(element.indices[at](), 0, array.dimensions[at].extent)) continue;
    fail_access(element, fmt::format("is out of bounds: the shape is [{}]",
                                     absl::StrJoin(array.shape(), ", ")));
  }
  fail_access(element, "is out of bounds of the buffer that it views");
}

}  // namespace loopwright::interpreter
