#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "../ir/function.h"
#include "target.h"

namespace loopwright {

/// What a pass could not do, and why. It is no error: the program is still right.
struct Remark {
  std::string pass;
  std::string message;
  Location location;
};

/// As "remark: B stays whole: ... (blur.py:4:9)".
std::string to_string(const Remark& remark);

struct PassTime {
  std::string pass;
  double seconds = 0;
};

/// What the passes of one run share.
struct PassContext {
  explicit PassContext(Target for_target = Target::cpu()) : target(std::move(for_target)) {}

  /// Adds a remark, unless it is there already. The pipeline fills in the pass's name.
  void remark(std::string message, Location location = {});

  Target target;
  std::vector<Remark> remarks;
  std::vector<PassTime> times;  ///< One for each pass that has run, in order.
};

/// A named step from one function to another that computes the same.
struct Pass {
  std::string name;
  std::function<Function(const Function&, PassContext&)> run;
};

/// Sees the function that a pass has just made.
using PassObserver = std::function<void(const Pass&, const Function&)>;

enum class DumpFormat : uint8_t { text, json };
/// An observer that saves each step in `folder`, which it creates, as "01-check_loops.py" or
/// "01-check_loops.json".
PassObserver dump_to(std::string folder, DumpFormat format = DumpFormat::text);

/// Passes in order. The methods that take the name of a pass throw if the pipeline has none of that
/// name, and mean the first if it has several.
class Pipeline {
 public:
  Pipeline() = default;
  explicit Pipeline(std::vector<Pass> passes) : passes_(std::move(passes)) {}

  /// The passes that lower() runs.
  static Pipeline lowering(const Target& target);
  /// The library's passes of these names, as builtin_pass() finds them.
  static Pipeline of(std::span<const std::string> names);

  const std::vector<Pass>& passes() const { return passes_; }
  std::vector<std::string> names() const;

  Pipeline& append(Pass pass);
  Pipeline& insert_before(std::string_view name, Pass pass);
  Pipeline& insert_after(std::string_view name, Pass pass);
  Pipeline& remove(std::string_view name);
  /// Drops the passes after that one.
  Pipeline& stop_after(std::string_view name);

  /// Runs the verifier after each pass; its error then names the pass.
  Pipeline& verify_each(bool enabled = true);
  Pipeline& observe(PassObserver observer);

  /// Calls are inlined before the first pass, so no pass sees one.
  Function run(const Function& function, PassContext& context) const;
  Function run(const Function& function, const Target& target) const;

 private:
  std::vector<Pass>::iterator find(std::string_view name);

  std::vector<Pass> passes_;
  std::vector<PassObserver> observers_;
  bool verify_ = false;
};

/// The library's pass of that name. Throws, with a list of the names, if there is none.
Pass builtin_pass(std::string_view name);

/// A scheduled function as the target's emitter takes it: plain loops over flat buffers, with its
/// memory planned. docs/guides/passes.md says what the result may hold.
[[nodiscard]] Function lower(const Function& function, const Target& target);

}  // namespace loopwright
