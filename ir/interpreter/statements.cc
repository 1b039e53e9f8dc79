// Control flow.

#include <fmt/core.h>

#include "ir/interpreter/machine.h"
#include "runtime/interrupt.h"

namespace loopwright::interpreter {

/// Its value is that of the last step.
Code Machine::sequence(std::vector<Code> steps) {
  if (steps.empty()) return constant(0);
  if (steps.size() == 1) return steps[0];
  return make([all = std::move(steps)] {
    Word value = 0;
    for (const Code& step : all) value = step();
    return value;
  });
}

Code Machine::repeat(Word* counter, const Range& range, Code body, bool backwards) {
  return make([=, min = translate(range.min), extent = translate(range.extent)] {
    const Word first = min();
    const Word count = extent();
    for (Word at = 0; at < count; ++at) {
      if (at % 1024 == 1) check_interrupt();
      *counter = multiply_add(first, backwards ? count - 1 - at : at, 1);
      body();
    }
  });
}

Code Machine::translate(const For& loop) {
  Word* counter = bind(loop.var);
  return repeat(counter, loop.range, translate(loop.body),
                options_.reverse_parallel_loops && loop.kind == LoopKind::parallel);
}

Code Machine::translate(const Launch& launch) {
  for (const LaunchAxis& axis : launch.axes) bind(axis.var);
  Code code = translate(launch.body);
  for (auto axis = launch.axes.rbegin(); axis != launch.axes.rend(); ++axis) {
    code = repeat(bind(axis->var), {0, axis->extent}, code, false);
  }
  return code;
}

Code Machine::translate(const Block& block) {
  struct Iterator {
    Word* cell;
    Code binding, min, extent;
    const char* name;
  };
  const Code predicate = translate(block.predicate);
  std::vector<Iterator> iterators;
  for (const BlockIter& iter : block.iters) {
    iterators.push_back({bind(iter.var), translate(iter.binding), translate(iter.domain.min),
                         translate(iter.domain.extent), iter.var.name().c_str()});
  }
  return make([=, this, body = translate(block.body), site = site_] {
    if (predicate() == 0) return;
    for (const Iterator& iter : iterators) {
      const Word value = *iter.cell = iter.binding();
      const Word extent = iter.extent();
      if (extent > 0 && within(value, iter.min(), extent)) continue;
      fail(Error(ErrorCode::fault,
                 fmt::format("{} is bound to {}, outside its domain [{}, {})", iter.name, value,
                             iter.min(), multiply_add(iter.min(), extent, 1))),
           site);
    }
    body();
  });
}

Code Machine::translate(const If& branch) {
  return make([condition = translate(branch.condition), then_body = translate(branch.then_body),
               else_body = translate(branch.else_body)] {
    return condition() != 0 ? then_body() : else_body();
  });
}

Code Machine::translate(const Stmt& stmt) {
  switch (stmt.kind()) {
    case StmtKind::loop:
      return translate(*stmt.as<For>());
    case StmtKind::block:
      return translate(*stmt.as<Block>());
    case StmtKind::branch:
      return translate(*stmt.as<If>());
    case StmtKind::store:
      return translate(*stmt.as<Store>());
    case StmtKind::evaluate: {
      const Expr& value = stmt.as<Evaluate>()->value;
      return assign(new_cells(value.type().lanes), value);
    }
    case StmtKind::let:
      return assign(bind(stmt.as<Let>()->var), stmt.as<Let>()->value);
    case StmtKind::alloc:
      return translate(*stmt.as<Alloc>());
    case StmtKind::free:
      return translate(*stmt.as<Free>());
    case StmtKind::view:
      return translate(*stmt.as<View>());
    case StmtKind::copy:
      return translate(*stmt.as<Copy>());
    default:
      return translate(*stmt.as<Launch>());
  }
}

Code Machine::translate(const Body& body) {
  const Site* parent = site_;
  std::vector<Code> steps;
  for (const Stmt& stmt : body) {
    site_ = &sites_.emplace_back(Site{parent, stmt});
    steps.push_back(translate(stmt));
  }
  site_ = parent;
  return sequence(std::move(steps));
}

}  // namespace loopwright::interpreter
