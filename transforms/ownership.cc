#include "transforms/ownership.h"

#include <fmt/core.h>

#include <unordered_set>

#include "arith/access/access.h"
#include "arith/access/dependence.h"
#include "arith/analyzer.h"
#include "ir/operators.h"
#include "transforms/loops/bodies.h"
#include "transforms/memory/uses.h"

namespace loopwright {

struct Ownership::State {
  explicit State(const Function& source)
      : function(source),
        views(source.root),
        timeline({source.root}, views),
        returned(returned_owners(source, views)),
        written(effects_of(source.root, views).writes) {
    for (const Param& param : source.params) {
      if (param.buffer.defined()) buffers.push_back(param.buffer);
    }
    for (const Constant& constant : source.constants) buffers.push_back(constant.buffer());
    walk(source.root, [&](const Stmt& stmt) {
      if (const Alloc* alloc = stmt.as<Alloc>()) buffers.push_back(alloc->buffer);
      if (const View* view = stmt.as<View>()) buffers.push_back(view->buffer);
    });
    declared.insert(buffers.begin(), buffers.end());
  }

  /// All that a view shows, wherever it is declared, as accesses of its owner.
  std::vector<Access> shown_by(const Buffer& view) const {
    const Body marked = rewrite(function.body(), [&](const Stmt& stmt) -> Body {
      const StmtKind kind = stmt.kind();
      if (kind == StmtKind::view && stmt.as<View>()->buffer == view)
        return {stmt, Copy{view, view}};
      return {stmt};
    });
    std::vector<Access> accesses = collect_accesses(marked, views, views.owner(view));
    std::erase_if(accesses, [&](const Access& access) {
      const Copy* copy = access.stmt.as<Copy>();
      return !access.write || copy == nullptr || copy->source != copy->destination;
    });
    return accesses;
  }

  Function function;
  Views views;
  Timeline timeline;
  std::vector<Buffer> returned;
  std::vector<Buffer> written;
  std::vector<Buffer> buffers;
  std::unordered_set<Buffer> declared;
};

Ownership::Ownership(const Function& function) : state_(std::make_shared<State>(function)) {}

const std::vector<Buffer>& Ownership::buffers() const { return state_->buffers; }

const Buffer& Ownership::owner(const Buffer& buffer) const {
  const auto found = buffer.defined() ? state_->declared.find(buffer) : state_->declared.end();
  if (found != state_->declared.end()) return state_->views.owner(*found);
  throw Error(ErrorCode::invalid_argument,
              fmt::format("function {} does not declare the buffer {}", state_->function.name,
                          buffer.defined() ? buffer.name() : "(undefined)"));
}

bool Ownership::is_returned(const Buffer& buffer) const {
  return is_among(owner(buffer), state_->returned);
}

bool Ownership::may_overlap(const Buffer& a, const Buffer& b) const {
  const State& state = *state_;
  if (owner(a) != owner(b)) {
    const auto is_input = [&](const Buffer& buffer) {
      return state.function.is_given(buffer) && !is_among(buffer, state.written);
    };
    return is_input(owner(a)) && is_input(owner(b));
  }
  if (a == b || a == owner(a) || b == owner(b)) return true;
  Analyzer analyzer(state.function);
  const std::vector<Access> seconds = state.shown_by(b);
  for (const Access& first : state.shown_by(a)) {
    for (const Access& second : seconds) {
      const auto any_time = [](const Access&, const Access&) { return bool_constant(true); };
      if (find_conflict(analyzer, first, second, any_time)) return true;
    }
  }
  return false;
}

std::vector<Buffer> Ownership::overlapping(const Buffer& buffer) const {
  std::vector<Buffer> others;
  for (const Buffer& other : buffers()) {
    if (other != buffer && may_overlap(buffer, other)) others.push_back(other);
  }
  return others;
}

std::optional<Lifetime> Ownership::lifetime(const Buffer& buffer) const {
  const Timeline::Life* life = state_->timeline.find(owner(buffer));
  if (life == nullptr) return std::nullopt;
  return Lifetime{life->steps.first, is_returned(buffer) ? step_count() - 1 : life->steps.last,
                  life->first_use, life->last_use};
}

int Ownership::step_count() const { return static_cast<int>(state_->timeline.steps().size()); }

const Block& Ownership::block_at(int step) const {
  if (step < 0 || step >= step_count()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("there is no step {}, only {} steps", step, step_count()));
  }
  return *state_->timeline.steps()[step].block.as<Block>();
}

}  // namespace loopwright
