#pragma once

#include <fmt/core.h>

#include <string_view>
#include <vector>

#include "ir/traverse.h"
#include "schedule/script/random.h"
#include "schedule/script/table.h"
#include "schedule/tensor_intrinsic.h"

namespace loopwright {

/// A step gave a parameter another layout.
struct LayoutChange {
  Buffer before;
  Buffer after;
  IndexMap map;  ///< From the indices of `before` to those of `after`.
  /// If the function now fills the padding: its value, from the indices of `after`.
  std::optional<IndexMap> padding;
};

/// One call of a primitive. The primitive reads its arguments by their names in the table, and
/// changes the public fields, which the schedule adopts only if it returns. The reading functions
/// throw if an argument is of the wrong kind. Paths start at the root of `function` as it is when
/// they are asked for, so ask again after a change.
class Call {
 public:
  Call(const Primitive& primitive, Value::List arguments, Function current,
       const TensorIntrinsics& known, Random state)
      : function(std::move(current)),
        random(state),
        intrinsics(known),
        primitive_(primitive),
        arguments_(std::move(arguments)) {}

  const Value& value(std::string_view name) const;
  const Value::List& list(std::string_view name) const;
  bool flag(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  std::vector<int64_t> integers(std::string_view name) const;
  const std::string& text(std::string_view name) const;
  Scope scope(std::string_view name) const;
  /// A number counts as a map with no inputs.
  IndexMap index_map(std::string_view name) const;

  Path loop(std::string_view name) const;
  Path block(std::string_view name) const;
  Path block_or_loop(std::string_view name) const;
  std::vector<Path> loops(std::string_view name) const;
  /// None counts as an empty list.
  std::vector<Path> blocks(std::string_view name) const;

  struct BlockBuffer {
    Buffer buffer;
    bool write = false;
    size_t index = 0;  ///< Its place in read_buffers() or written_buffers().
  };
  /// A buffer of `block`: a name, a pair such as ("read", 0), or a position on the side `implied`.
  BlockBuffer buffer(std::string_view name, const Stmt& block, BufferRef::Side implied) const;

  /// Replaces the last statement of `path`, which may be the root if one block replaces it.
  void replace(std::span<const Stmt> path, const Body& replacement);

  Function function;
  Value result;  ///< None, a handle or a sample, or a list of them.
  Attribute decision;
  Random random;
  std::vector<LayoutChange> layout_changes;
  const TensorIntrinsics& intrinsics;

 private:
  const Primitive& primitive_;
  Value::List arguments_;
};

// The schedule puts the call before these messages, as in `reorder(j, i) would change the result`
// and `split(i): a factor must be positive`.

/// A step that is not proved legal. The text goes on from the call, so it starts with a verb.
template <class... Args>
Error refusal(fmt::format_string<Args...> text, Args&&... args) {
  return Error(ErrorCode::refused, fmt::format(text, std::forward<Args>(args)...));
}

template <class... Args>
Error bad_argument(fmt::format_string<Args...> text, Args&&... args) {
  return Error(ErrorCode::invalid_argument, fmt::format(text, std::forward<Args>(args)...));
}

}  // namespace loopwright
