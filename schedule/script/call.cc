#include "schedule/script/call.h"

#include <algorithm>

#include "schedule/legality/lookup.h"

namespace loopwright {
namespace {

Error wrong_kind(std::string_view name, std::string_view wanted, const Value& value) {
  const char* kind = "";
  if (value.as<LoopRef>() != nullptr) kind = "loop ";
  if (value.as<BlockRef>() != nullptr) kind = "block ";
  return bad_argument("`{}` must be {}, not {}{}", name, wanted, kind, value.describe());
}

int64_t to_integer(std::string_view name, const Value& value) {
  const std::optional<int64_t> number = value.integer();
  if (!number) throw wrong_kind(name, "an integer", value);
  return *number;
}

Path to_loop(const Function& function, std::string_view name, const Value& value) {
  if (value.as<LoopRef>() == nullptr) throw wrong_kind(name, "a loop", value);
  return require_path(function, value);
}

Path to_block(const Function& function, std::string_view name, const Value& value) {
  if (value.as<BlockRef>() == nullptr && value.text() == nullptr) {
    throw wrong_kind(name, "a block", value);
  }
  return require_path(function, value);
}

std::string describe_buffers(const Stmt& block, bool write) {
  const std::vector<Buffer> buffers = write ? written_buffers(block) : read_buffers(block);
  std::string text = write ? "it writes" : "it reads";
  for (size_t at = 0; at < buffers.size(); ++at) {
    text += fmt::format("{} {} ({})", at > 0 ? "," : "", buffers[at].name(), at);
  }
  return buffers.empty() ? text + " nothing" : text;
}

Call::BlockBuffer buffer_named(const Stmt& block, const std::string& name, BufferRef::Side side) {
  for (const bool write : {false, true}) {
    if (side == (write ? BufferRef::Side::read : BufferRef::Side::write)) continue;
    const std::vector<Buffer> buffers = write ? written_buffers(block) : read_buffers(block);
    for (size_t at = 0; at < buffers.size(); ++at) {
      if (buffers[at].name() == name) return {buffers[at], write, at};
    }
  }
  throw bad_argument("block \"{}\" has no such buffer as \"{}\"", block.as<Block>()->name, name)
      .with_help(describe_buffers(block, false) + "; " + describe_buffers(block, true));
}

Call::BlockBuffer buffer_numbered(const Stmt& block, bool write, int64_t index) {
  const std::vector<Buffer> buffers = write ? written_buffers(block) : read_buffers(block);
  if (index < 0 || index >= static_cast<int64_t>(buffers.size())) {
    throw bad_argument("block \"{}\" has no {} buffer {}", block.as<Block>()->name,
                       write ? "write" : "read", index)
        .with_help(describe_buffers(block, write));
  }
  return {buffers[index], write, static_cast<size_t>(index)};
}

}  // namespace

const Value& Call::value(std::string_view name) const {
  for (size_t at = 0; at < arguments_.size(); ++at) {
    if (primitive_.parameters[at].name == name) return arguments_[at];
  }
  throw Error(ErrorCode::internal, fmt::format("its row has no parameter `{}`", name));
}

const Value::List& Call::list(std::string_view name) const {
  const Value::List* items = value(name).as<Value::List>();
  if (items == nullptr) throw wrong_kind(name, "a list", value(name));
  return *items;
}

bool Call::flag(std::string_view name) const {
  const Attribute* data = value(name).as<Attribute>();
  if (data == nullptr ||
      (data->kind() != Attribute::Kind::flag && data->kind() != Attribute::Kind::integer)) {
    throw wrong_kind(name, "True or False", value(name));
  }
  return data->as_int() != 0;
}

int64_t Call::integer(std::string_view name) const { return to_integer(name, value(name)); }

std::vector<int64_t> Call::integers(std::string_view name) const {
  std::vector<int64_t> numbers;
  for (const Value& item : list(name)) numbers.push_back(to_integer(name, item));
  return numbers;
}

const std::string& Call::text(std::string_view name) const {
  if (value(name).text() == nullptr) throw wrong_kind(name, "a string", value(name));
  return *value(name).text();
}

Scope Call::scope(std::string_view name) const { return text(name); }

IndexMap Call::index_map(std::string_view name) const {
  if (const IndexMap* map = value(name).as<IndexMap>()) return *map;
  const Attribute data = value(name).attribute().value_or(Attribute());
  switch (data.kind()) {
    case Attribute::Kind::flag:
      return {{}, {bool_constant(data.as_int() != 0)}};
    case Attribute::Kind::integer:
      return {{}, {Expr(data.as_int())}};
    case Attribute::Kind::real:
      return {{}, {Expr(Scalar::from_float(f64, data.as_float()))}};
    default:
      throw wrong_kind(name, "a lambda", value(name));
  }
}

Path Call::loop(std::string_view name) const { return to_loop(function, name, value(name)); }

Path Call::block(std::string_view name) const { return to_block(function, name, value(name)); }

Path Call::block_or_loop(std::string_view name) const {
  return require_path(function, value(name));
}

std::vector<Path> Call::loops(std::string_view name) const {
  std::vector<Path> paths;
  for (const Value& item : list(name)) paths.push_back(to_loop(function, name, item));
  return paths;
}

std::vector<Path> Call::blocks(std::string_view name) const {
  std::vector<Path> paths;
  if (value(name).is_none()) return paths;
  for (const Value& item : list(name)) paths.push_back(to_block(function, name, item));
  return paths;
}

Call::BlockBuffer Call::buffer(std::string_view name, const Stmt& block,
                               BufferRef::Side implied) const {
  const Value& given = value(name);
  if (given.text() != nullptr) return buffer_named(block, *given.text(), implied);
  if (implied != BufferRef::Side::implied && given.as<Value::List>() == nullptr) {
    return buffer_numbered(block, implied == BufferRef::Side::write, integer(name));
  }
  const Value::List* pair = given.as<Value::List>();
  const std::string* side = pair != nullptr && pair->size() == 2 ? (*pair)[0].text() : nullptr;
  const bool read = side != nullptr && *side == "read" && implied != BufferRef::Side::write;
  const bool write = side != nullptr && *side == "write" && implied != BufferRef::Side::read;
  if (!read && !write) {
    throw wrong_kind(name,
                     implied == BufferRef::Side::implied
                         ? R"(a buffer's name or a pair such as ("read", 0))"
                         : "a buffer's name or position",
                     given);
  }
  return buffer_numbered(block, write, to_integer(name, (*pair)[1]));
}

void Call::replace(std::span<const Stmt> path, const Body& replacement) {
  function.root = path.size() == 1 ? replacement.at(0) : replace_at(path, replacement);
}

}  // namespace loopwright
