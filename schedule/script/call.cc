#include "schedule/script/call.h"

#include <algorithm>

#include "schedule/legality/lookup.h"
#include "schedule/script/binding.h"

namespace loopwright {
namespace {

std::vector<Path> paths_to(const Function& function, const Value& handles) {
  std::vector<Path> paths;
  for (const Value& item : *handles.as<Value::List>())
    paths.push_back(require_path(function, item));
  return paths;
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

Error refusal(std::string text) { return Error(ErrorCode::refused, std::move(text)); }

Error bad_argument(std::string text) { return Error(ErrorCode::invalid_argument, std::move(text)); }

const Value& Call::value(std::string_view name) const {
  for (size_t at = 0; at < arguments_.size(); ++at) {
    if (primitive_.parameters[at].name == name) return arguments_[at];
  }
  throw Error(ErrorCode::internal, fmt::format("it declares no parameter `{}`", name));
}

const Value& Call::checked(std::string_view name, ValueKind kind) const {
  const Value& given = value(name);
  require_kind(name, given, kind);
  return given;
}

const Value::List& Call::list(std::string_view name) const {
  const Value::List* items = value(name).as<Value::List>();
  if (items != nullptr) return *items;
  throw bad_argument("`{}` must be a list, not {}", name, value(name).describe());
}

bool Call::flag(std::string_view name) const {
  return checked(name, ValueKind::flag).as<Attribute>()->as_int() != 0;
}

int64_t Call::integer(std::string_view name) const {
  return *checked(name, ValueKind::integer).integer();
}

std::vector<int64_t> Call::integers(std::string_view name) const {
  std::vector<int64_t> numbers;
  for (const Value& item : *checked(name, ValueKind::integers).as<Value::List>())
    numbers.push_back(*item.integer());
  return numbers;
}

const std::string& Call::text(std::string_view name) const {
  return *checked(name, ValueKind::text).text();
}

Scope Call::scope(std::string_view name) const { return text(name); }

IndexMap Call::index_map(std::string_view name) const {
  const Value& given = checked(name, ValueKind::index_map);
  if (const IndexMap* map = given.as<IndexMap>()) return *map;
  const Attribute data = *given.attribute();
  if (data.kind() == Attribute::Kind::flag) return {{}, {bool_constant(data.as_int() != 0)}};
  if (data.kind() == Attribute::Kind::integer) return {{}, {Expr(data.as_int())}};
  return {{}, {Expr(Scalar::from_float(f64, data.as_float()))}};
}

Path Call::loop(std::string_view name) const {
  return require_path(function, checked(name, ValueKind::loop));
}

Path Call::block(std::string_view name) const {
  return require_path(function, checked(name, ValueKind::block));
}

Path Call::block_or_loop(std::string_view name) const {
  return require_path(function, checked(name, ValueKind::block_or_loop));
}

std::vector<Path> Call::loops(std::string_view name) const {
  return paths_to(function, checked(name, ValueKind::loops));
}

std::vector<Path> Call::blocks(std::string_view name) const {
  if (value(name).is_none()) return {};
  return paths_to(function, checked(name, ValueKind::blocks));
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
  if ((!read && !write) || !(*pair)[1].integer()) {
    throw bad_argument(
        "`{}` must be a buffer's name or {}, not {}", name,
        implied == BufferRef::Side::implied ? R"(a pair such as ("read", 0))" : "position",
        given.describe());
  }
  return buffer_numbered(block, write, *(*pair)[1].integer());
}

void Call::replace(std::span<const Stmt> path, const Body& replacement) {
  function.root = path.size() == 1 ? replacement.at(0) : replace_at(path, replacement);
}

}  // namespace loopwright
