#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "../ir/traverse.h"
#include "random.h"
#include "tensor_intrinsic.h"
#include "value.h"

// A primitive is a declaration and a function. Schedule files, traces, Schedule::call() and the
// checks of arguments all follow from the declaration, for the library's own primitives and for
// those that a program adds. examples/own_primitive.cc adds one.

namespace loopwright {

class Call;
struct Conflict;

/// What an argument or a result is. A block may be given by its name, and an integer as a sample.
enum class ValueKind : uint8_t {
  nothing,
  loop,
  loops,
  block,
  blocks,
  block_or_loop,
  loop_or_blocks,
  buffer,    ///< One of a block's: a name, a position, or a pair such as ("read", 0).
  function,  ///< The name of a function of the module, which the step is then about.
  sample,
  samples,
  flag,
  integer,
  integers,
  factors,  ///< A list of integers and None.
  numbers,
  text,
  index_map,  ///< A number counts as a map with no inputs.
  attribute,
};
/// As "a list of loops".
std::string_view to_string(ValueKind kind);

struct Parameter {
  /// A first parameter that is spelled with a leading `*` takes all the positional arguments.
  Parameter(std::string_view spelling, ValueKind type);
  /// One that may be left out, or given as None.
  Parameter(std::string_view spelling, ValueKind type, Value value);
  /// For an index map: a starred lambda takes as many indices as that earlier parameter has
  /// iterators, dimensions or outputs.
  Parameter over(std::string_view parameter) &&;

  std::string name;
  ValueKind kind;
  bool variadic = false;
  std::optional<Value> fallback;
  std::string indices_from;
};

struct Primitive {
  std::string name;
  /// Other names that call it. The text of a trace uses the first.
  std::vector<std::string> aliases = {};
  std::string summary;
  /// One that is named "decision" is a sampling step's choice, which a trace keeps apart.
  std::vector<Parameter> parameters = {};
  ValueKind result = ValueKind::nothing;  ///< Or a loop, a block, a sample or a list of them.
  std::function<void(Call&)> run;
  /// It follows values past the statements that it is given and their neighbours, so it is shown
  /// all of a long function.
  bool looks_far = false;
  bool built_in = false;  ///< Set by the table.
};

/// By name. The declarations last as long as the process.
std::vector<const Primitive*> all_primitives();
/// By its name or an alias. Throws if there is none.
const Primitive& find_primitive(std::string_view name);
/// Adds to the table, for all schedules and from any thread. Throws if a name is taken or the
/// declaration is malformed. That its steps keep the function's result is for `run` to prove.
void add_primitive(Primitive primitive);

/// A step gave a parameter another layout.
struct LayoutChange {
  Buffer before;
  Buffer after;
  IndexMap map;  ///< From the indices of `before` to those of `after`.
  /// If the function now fills the padding: its value, from the indices of `after`.
  std::optional<IndexMap> padding;
};

/// One call of a primitive, whose arguments are of their declared kinds. The primitive reads them
/// by name and changes the public fields, which the schedule adopts only if it returns. Paths start
/// at the root of `function` as it is when they are asked for, so ask again after a change.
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
    size_t index = 0;  ///< Its position among those that the block reads, or writes.
  };
  /// A buffer of `block`. A bare position is on the side `implied`.
  BlockBuffer buffer(std::string_view name, const Stmt& block, BufferRef::Side implied) const;

  /// Replaces the last statement of `path`, which may be the root if one block replaces it.
  void replace(std::span<const Stmt> path, const Body& replacement);

  Function function;
  Value result;
  Attribute decision;
  Random random;
  std::vector<LayoutChange> layout_changes;
  const TensorIntrinsics& intrinsics;

 private:
  /// The argument, which must be of that kind.
  const Value& checked(std::string_view name, ValueKind kind) const;

  const Primitive& primitive_;
  Value::List arguments_;
};

// What a primitive throws. The schedule puts the call before the message, as in `reorder(j, i)
// would change the result` and `split(i): a factor must be positive`.

/// A step that is not proved legal. The text goes on from the call, so it starts with a verb.
Error refusal(std::string text);
Error bad_argument(std::string text);
/// The refusal for a conflict. `effect` ends the witness, as "after the reorder the read comes
/// first" does.
Error conflict_error(const Conflict& conflict, std::string_view effect);

}  // namespace loopwright
