#include "ir/text/dim_align.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "ir/traverse.h"

namespace loopwright {
namespace {

constexpr const char* kKey = "buffer_dim_align";

using Alignments = std::vector<StrideAlignment>;

/// The alignments of every temporary, which a conversion edits before it rebuilds the buffers.
using Temporaries = std::unordered_map<Buffer, Alignments>;

/// The block's written buffer of that number, where it is declared or evident.
Buffer written_buffer(const Block& block, int64_t number) {
  if (block.writes) {
    const bool declared = number >= 0 && number < std::ssize(*block.writes);
    return declared ? (*block.writes)[number].buffer : Buffer();
  }
  const Store* first = block.body.empty() ? nullptr : block.body.front().as<Store>();
  return first != nullptr && number == 0 ? first->buffer : Buffer();
}

bool take_from_buffer(Block& block, Temporaries& temporaries) {
  const auto found = temporaries.find(written_buffer(block, 0));
  if (found == temporaries.end() || found->second.empty()) return false;
  std::vector<Attribute> entries;
  for (const auto& [axis, factor, offset] : std::exchange(found->second, {})) {
    entries.push_back(Attribute::list({0, axis, factor, offset}));
  }
  block.annotations.set(kKey, Attribute::list(std::move(entries)));
  return true;
}

bool is_entry(const Attribute& entry) {
  const auto is_small = [](const Attribute& number) {
    return number.kind() == Attribute::Kind::integer &&
           number.as_int() == static_cast<int>(number.as_int());
  };
  return entry.items().size() == 4 && std::ranges::all_of(entry.items(), is_small);
}

bool give_to_buffer(Block& block, Temporaries& temporaries) {
  const Attribute* entries = block.annotations.find(kKey);
  if (entries == nullptr) return false;
  if (entries->kind() != Attribute::Kind::list ||
      !std::ranges::all_of(entries->items(), is_entry)) {
    throw Error(ErrorCode::invalid_program,
                fmt::format("{} must be a list of [write, axis, factor, offset]", kKey));
  }
  for (const Attribute& entry : entries->items()) {
    const std::vector<Attribute>& numbers = entry.items();
    const Buffer buffer = written_buffer(block, numbers[0].as_int());
    if (!buffer.defined()) {
      throw Error(ErrorCode::invalid_program,
                  fmt::format("{} names write {}, which the block does not declare", kKey,
                              numbers[0].as_int()))
          .with_help("list the buffers that the block writes in T.writes");
    }
    if (const auto found = temporaries.find(buffer); found != temporaries.end()) {
      found->second.push_back(
          {static_cast<int>(numbers[1].as_int()), numbers[2].as_int(), numbers[3].as_int()});
    }
  }
  return block.annotations.erase(kKey);
}

Function convert(const Function& function, bool (*edit)(Block&, Temporaries&)) {
  Temporaries temporaries;
  bool needed = false;
  walk(function.root, [&](const Stmt& stmt) {
    if (const Alloc* alloc = stmt.as<Alloc>()) {
      temporaries[alloc->buffer] = alloc->buffer.info().stride_alignments;
      needed = needed || !alloc->buffer.info().stride_alignments.empty();
    }
    const Block* block = stmt.as<Block>();
    needed = needed || (block != nullptr && block->annotations.find(kKey) != nullptr);
  });
  if (!needed) return function;

  const auto edited = [&](const Stmt& stmt) {
    if (stmt.kind() != StmtKind::block) return Body{stmt};
    Block block = *stmt.as<Block>();
    try {
      return Body{edit(block, temporaries) ? stmt.with(std::move(block)) : stmt};
    } catch (Error& error) {
      error.at(stmt.location());
      throw;
    }
  };
  Function result = function;
  result.root = map_bodies(function.root, [&](const Body& body) { return rewrite(body, edited); });
  std::unordered_map<Buffer, Buffer> rebuilt;
  const auto rebuild = [&](const Buffer& buffer) {
    const auto found = temporaries.find(buffer);
    if (found == temporaries.end() || found->second == buffer.info().stride_alignments)
      return buffer;
    Buffer& twin = rebuilt[buffer];
    if (!twin.defined()) {
      BufferInfo info = buffer.info();
      info.stride_alignments = found->second;
      twin = Buffer(std::move(info));
    }
    return twin;
  };
  result.root = map_buffers(result.root, rebuild);
  for (Buffer& returned : result.results) returned = rebuild(returned);
  return result;
}

}  // namespace

void refuse_alignment_annotation(const Annotations& of_block, ErrorCode code) {
  if (of_block.find(kKey) == nullptr) return;
  throw Error(code, fmt::format("a block cannot hold the annotation \"{}\"", kKey))
      .with_help("use storage_align, or give the buffer stride alignments");
}

Function alignments_to_annotations(const Function& function) {
  return convert(function, take_from_buffer);
}

Function annotations_to_alignments(const Function& function) {
  return convert(function, give_to_buffer);
}

}  // namespace loopwright
