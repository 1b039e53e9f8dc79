#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "../ir/function.h"

namespace loopwright {

/// When some storage holds a value that is still needed. Steps number the statements that touch a
/// buffer, in program order. A use in a loop spans the whole loop, unless the owner is declared in
/// it; a result lives to the last step.
struct Lifetime {
  int first_step = 0;
  int last_step = 0;
  Stmt first_use;  ///< The first and the last statement that touch it, through any view or pointer.
  Stmt last_use;

  bool meets(const Lifetime& other) const {
    return first_step <= other.last_step && other.first_step <= last_step;
  }
};

/// Who owns each buffer of a function, what it may overlap, and when it is alive. A view always
/// aliases and a copy never does, so none of this depends on the run. A method throws
/// Error(invalid_argument) on a buffer that the function does not declare.
class Ownership {
 public:
  explicit Ownership(const Function& function);

  /// The parameters, temporaries and views, in order of declaration.
  const std::vector<Buffer>& buffers() const;
  /// The parameter or temporary whose storage `buffer` is in: itself if it is no view.
  const Buffer& owner(const Buffer& buffer) const;
  /// Whether the caller receives that storage, or a view of it.
  bool is_returned(const Buffer& buffer) const;

  /// False only if the two can never share an element, in any iterations. Views of one owner are
  /// told apart where that can be proved. Parameters that are only read may overlap each other.
  bool may_overlap(const Buffer& a, const Buffer& b) const;
  /// The other buffers that `buffer` may overlap, in order of declaration.
  std::vector<Buffer> overlapping(const Buffer& buffer) const;

  /// That of the buffer's owner. It is missing if nothing touches it.
  std::optional<Lifetime> lifetime(const Buffer& buffer) const;
  int step_count() const;
  /// The innermost block around a step, which may be the root.
  const Block& block_at(int step) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace loopwright
