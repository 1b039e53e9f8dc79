#pragma once

#include <gmock/gmock.h>

#include "support/errors.h"
#include "support/run.h"
#include "transforms/memory.h"
#include "transforms/pass.h"

namespace loopwright {

/// A processor with four float32 lanes, whatever this machine is.
inline Target narrow_cpu() { return Target::cpu().with_vector_bytes(16); }

/// Parses a function that starts at its `def`, and may use the sizes k, m, n and w.
inline Function program(std::string_view text) {
  std::string sizes;
  for (const std::string name : {"k", "m", "n", "w"})
    sizes += name + " = TypeVar(\"" + name + "\")\n";
  return parse_function(sizes + "@T.prim_func" + std::string(text));
}

/// Whether the output of every pass is valid and computes what `function` does, for each of
/// `sizes`.
inline testing::AssertionResult lowers_rightly(const Function& function,
                                               const std::vector<Sizes>& sizes = {{}},
                                               const InterpreterOptions& options = {},
                                               const Target& target = narrow_cpu()) {
  Function current = function;
  PassContext context(target);
  const Pipeline pipeline = Pipeline::lowering(target);
  for (const Pass& pass : pipeline.passes()) {
    current = pass.run(current, context);
    for (const Sizes& some : sizes) {
      const testing::AssertionResult same = same_results(function, current, some, options);
      if (!same)
        return testing::AssertionFailure() << "after " << pass.name << ": " << same.message();
    }
  }
  verify(current, Stage::lowered);
  return testing::AssertionSuccess();
}

inline std::string lowered_text(const Function& function, const Target& target = narrow_cpu()) {
  return to_text(lower(function, target));
}

/// The statements of one kind, in order.
template <class Node>
std::vector<Stmt> find_all(const Stmt& root) {
  std::vector<Stmt> found;
  walk(root, [&](const Stmt& stmt) {
    if (stmt.as<Node>() != nullptr) found.push_back(stmt);
  });
  return found;
}

/// The compacted shape of a temporary, as "4, n".
inline std::string shape_of(const Function& function, std::string_view name) {
  for (const BufferMemory& buffer : memory_report(function).buffers) {
    if (buffer.declared.name() != name) continue;
    std::string text;
    for (const Expr& extent : buffer.shape) text += (text.empty() ? "" : ", ") + to_string(extent);
    return text;
  }
  return "missing";
}

/// All the remarks of lowering, one a line.
inline std::string remarks_of(const Function& function, const Target& target = narrow_cpu()) {
  PassContext context(target);
  Pipeline::lowering(target).run(function, context);
  std::string text;
  for (const Remark& remark : context.remarks) text += remark.message + "\n";
  return text;
}

}  // namespace loopwright
