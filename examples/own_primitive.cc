// A primitive from outside the library: `fission` cuts a loop's body in two, and runs all the
// iterations of the first part before any of the second. It proves that this keeps the result, and
// is then traced, printed and replayed like any other.

#include <loopwright/loopwright.h>

#include <cstdio>

namespace lw = loopwright;

namespace {

void fission(lw::Call& call) {
  const lw::Path path = call.loop("loop");
  const lw::For& loop = *path.back().as<lw::For>();
  const int64_t position = call.integer("position");
  if (position < 1 || position >= std::ssize(loop.body)) {
    throw lw::bad_argument("`position` must lie between two statements of the loop");
  }
  if (!loop.range.min.is_pure() || !loop.range.extent.is_pure()) {
    throw lw::refusal("would read the range of the loop a second time");
  }
  lw::For first = loop;
  lw::For second = loop;
  first.body.assign(loop.body.begin(), loop.body.begin() + position);
  second.body.assign(loop.body.begin() + position, loop.body.end());

  // The runs that change order are the second part's and those of the first in a later iteration.
  lw::Analyzer analyzer(call.function);
  lw::enter_path(analyzer, path);
  const std::vector<lw::Access> advanced = lw::collect_accesses(call.function, {first});
  for (const lw::Access& delayed : lw::collect_accesses(call.function, {second})) {
    for (const lw::Access& other : advanced) {
      const size_t shared = std::min<size_t>(lw::common_loops(delayed, other), 1);
      const auto swapped = [&](const lw::Access& a, const lw::Access& b) {
        return lw::earlier_iteration(a, b, shared);
      };
      if (const auto conflict = lw::find_conflict(analyzer, delayed, other, swapped)) {
        throw lw::conflict_error(*conflict, "after the fission their order is reversed")
            .with_help("keep the two in one loop");
      }
    }
  }

  // A function binds each variable once.
  second.var = loop.var.fresh(loop.var.name() + "_rest");
  second.body = lw::substitute(second.body, {{loop.var, second.var}});
  call.result = lw::Value::List{lw::LoopRef(first.var), lw::LoopRef(second.var)};
  call.replace(path, {path.back().with(first), path.back().with(second)});
}

/// Each step of `total` reads the element of `step` at that distance from its own.
lw::Function running_total(const std::string& distance) {
  return lw::parse_function(R"(
@T.prim_func
def f(x: T.Buffer((18,), "int32"), step: T.Buffer((18,), "int32"), total: T.Buffer((18,), "int32")):
    for i in range(1, 17):
        with T.block("step"):
            step[i] = x[i] * x[i]
        with T.block("total"):
            total[i] = total[i - 1] + step[i )" +
                            distance + "]\n");
}

lw::Scalar last_total(const lw::Function& function) {
  const lw::Tensor total = lw::Tensor::zeros(lw::i32, {18});
  lw::compile(function, lw::Target::interp())(lw::Tensor::random(lw::i32, {18}, 1),
                                              lw::Tensor::zeros(lw::i32, {18}), total);
  return total.get(16);
}

}  // namespace

int main() {
  lw::add_primitive({
      .name = "fission",
      .summary = "Makes two loops of the statements before `position` and of the rest.",
      .parameters = {{"loop", lw::ValueKind::loop}, {"position", lw::ValueKind::integer, 1}},
      .result = lw::ValueKind::loops,
      .run = fission,
  });

  // Apart from the running total, the squares can be computed in vectors.
  const lw::Function program = running_total("- 1");
  lw::Schedule schedule(program);
  const lw::Value loops = schedule.call("fission", {schedule.get_loops("step")[0]});
  schedule.vectorize(loops.items<lw::LoopRef>()[0]);
  const std::string steps = lw::to_text(schedule.trace());
  std::printf("%s\n%s\n", steps.c_str(), lw::to_text(schedule.function()).c_str());

  lw::Schedule replayed(program);
  replayed.apply_text(steps);
  const bool is_right = lw::structural_equal(replayed.function(), schedule.function()) &&
                        last_total(schedule.function()) == last_total(program);

  // This total reads each step before it is overwritten.
  try {
    lw::Schedule(running_total("+ 1")).apply_text("sch.fission(sch.get_loops('step')[0])");
  } catch (const lw::Error& error) {
    std::puts(error.what());
    return is_right && error.code() == lw::ErrorCode::refused ? 0 : 1;
  }
  return 1;
}
