// How the time and the memory of scheduling, lowering and emitting grow with the number of blocks.

#include <fmt/core.h>
#include <loopwright/loopwright.h>
#include <malloc.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <map>
#include <new>
#include <thread>

namespace {

/// The bytes that this thread has allocated and not freed, while `counting` is set.
struct Heap {
  bool counting = false;
  int64_t bytes = 0;
  int64_t peak = 0;
};
thread_local Heap heap;

}  // namespace

[[gnu::noinline]] void* operator new(size_t size) {
  void* memory = std::malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  if (heap.counting) {
    heap.bytes += static_cast<int64_t>(malloc_usable_size(memory));
    heap.peak = std::max(heap.peak, heap.bytes);
  }
  return memory;
}
[[gnu::noinline]] void operator delete(void* memory) noexcept {
  if (heap.counting) heap.bytes -= static_cast<int64_t>(malloc_usable_size(memory));
  std::free(memory);
}
void operator delete(void* memory, size_t /*size*/) noexcept { operator delete(memory); }

namespace loopwright {
namespace {

constexpr int kFew = 200;
constexpr int kMany = 2000;
constexpr int kRounds = 3;

std::string stage(int at) { return fmt::format("s{}", at); }

/// Each stage reads the one before it; or else the input, and is an output.
Function stages(int blocks, bool chained) {
  FunctionBuilder f("stages");
  const Var n = f.size("n");
  Buffer source = f.input("X", f32, {n});
  for (int at = 0; at < blocks; ++at) {
    const Buffer made = f.compute(stage(at), {n}, [&](Expr i) { return source(i) + 1; });
    if (chained) source = made;
    if (!chained || at == blocks - 1) f.output(made);
  }
  return f.build();
}

/// Matmuls, each with its own weights and a ReLU.
Function layers(int blocks) {
  FunctionBuilder f("layers");
  Buffer last = f.input("X", f32, {64, 64});
  for (int at = 0; at < blocks; at += 2) {
    const Buffer weights = f.input(fmt::format("W{}", at), f32, {64, 64});
    const ReduceAxis k = reduce_axis("k", 64);
    const Buffer product = f.compute(
        stage(at), {64, 64}, [&](Expr i, Expr j) { return sum(last(i, k) * weights(k, j), k); });
    last =
        f.compute(stage(at + 1), {64, 64}, [&](Expr i, Expr j) { return max(product(i, j), 0); });
  }
  f.output(last);
  return f.build();
}

constexpr int kBlocksPerLayer = 25;

enum class Model : uint8_t {
  equal,
  varied,  ///< No two layers have the same sizes.
  called,  ///< The same, and each is a function.
};

/// A transformer layer, whose weights are constants. `turns` is the table of its rotary encoding.
Buffer add_layer(FunctionBuilder& f, int number, int64_t heads, const Buffer& x,
                 const Buffer& turns) {
  const Expr rows = x.shape()[0];
  const int64_t width = x.shape()[1].as_int().value();
  const auto name = [&](const char* stem) { return fmt::format("{}_{}", stem, number); };
  const auto weights = [&](const std::string& user, const Tensor::Shape& shape) {
    return f.constant(Constant::unbound("W" + user, f32, shape));
  };
  const auto normalized = [&](const char* stem, const Buffer& in) {
    const ReduceAxis k = reduce_axis("k", width);
    const Buffer gain = weights(name(stem), {width});
    const Buffer squares = f.compute(name(stem) + "_squares", {rows},
                                     [&](Expr i) { return sum(in(i, k) * in(i, k), k); });
    return f.compute(name(stem), {rows, width}, [&](Expr i, Expr j) {
      return in(i, j) * rsqrt(squares(i) / width + 1e-6) * gain(j);
    });
  };
  const auto linear = [&](const char* stem, const Buffer& in, int64_t columns) {
    const ReduceAxis k = reduce_axis("k", in.shape()[1]);
    const Buffer w = weights(name(stem), {columns, in.shape()[1].as_int().value()});
    return f.compute(name(stem), {rows, columns},
                     [&](Expr i, Expr j) { return sum(in(i, k) * w(j, k), k); });
  };
  const auto turned = [&](const char* stem, const Buffer& in) {
    return f.compute(name(stem), {heads, rows, 64}, [&](Expr h, Expr i, Expr d) {
      const Expr other = if_then_else(d < 32, -in(i, h * 64 + d + 32), in(i, h * 64 + d - 32));
      return in(i, h * 64 + d) * turns(i, d % 32) + other * turns(i, d % 32 + 32);
    });
  };
  const Buffer a = normalized("A", x);
  const Buffer q = turned("Q", linear("Q0", a, heads * 64));
  const Buffer k = turned("K", linear("K0", a, heads * 64));
  const Buffer v = linear("V", a, heads * 64);
  const std::vector<Expr> square = {heads, rows, rows};
  const ReduceAxis d = reduce_axis("d", 64);
  const ReduceAxis r = reduce_axis("r", rows);
  const Buffer s = f.compute(
      name("S"), square, [&](Expr h, Expr i, Expr j) { return sum(q(h, i, d) * k(h, j, d), d); });
  const Buffer m = f.compute(name("M"), square, [&](Expr h, Expr i, Expr j) {
    return if_then_else(j <= i, s(h, i, j) * 0.125, -1e30);
  });
  const Buffer top = f.compute(name("top"), {heads, rows},
                               [&](Expr h, Expr i) { return reduce_max(m(h, i, r), r); });
  const Buffer e = f.compute(name("E"), square,
                             [&](Expr h, Expr i, Expr j) { return exp(m(h, i, j) - top(h, i)); });
  const Buffer total =
      f.compute(name("total"), {heads, rows}, [&](Expr h, Expr i) { return sum(e(h, i, r), r); });
  const Buffer p = f.compute(name("P"), square,
                             [&](Expr h, Expr i, Expr j) { return e(h, i, j) / total(h, i); });
  const Buffer o = f.compute(name("O"), {heads, rows, 64}, [&](Expr h, Expr i, Expr j) {
    return sum(p(h, i, r) * v(r, h * 64 + j), r);
  });
  const Buffer joined = f.compute(name("J"), {rows, heads * 64},
                                  [&](Expr i, Expr j) { return o(j / 64, i, j % 64); });
  const Buffer mixed = linear("L", joined, width);
  const Buffer mid =
      f.compute(name("H"), {rows, width}, [&](Expr i, Expr j) { return x(i, j) + mixed(i, j); });
  const Buffer b = normalized("B", mid);
  const Buffer gate = linear("G", b, heads * 128);
  const Buffer up = linear("U", b, heads * 128);
  const Buffer z = f.compute(name("Z"), gate.shape(), [&](Expr i, Expr j) {
    return gate(i, j) * sigmoid(gate(i, j)) * up(i, j);
  });
  const Buffer down = linear("D", z, width);
  return f.compute(name("Y"), {rows, width},
                   [&](Expr i, Expr j) { return mid(i, j) + down(i, j); });
}

/// It is made once for each size, so that the rounds time only its reading.
const std::string& model_text(Model model, int blocks) {
  static std::map<std::pair<Model, int>, std::string> texts;
  std::string& text = texts[{model, blocks}];
  if (!text.empty()) return text;
  FunctionBuilder f("main");
  Buffer x = f.input("X", f32, {256, 1024});
  const Buffer turns = f.input("turns", f32, {256, 64});
  for (int at = 0; at < blocks / kBlocksPerLayer; ++at) {
    const int64_t heads = model == Model::equal ? 16 : 16 + 2 * at;
    if (model != Model::called) {
      x = add_layer(f, at, heads, x, turns);
      continue;
    }
    FunctionBuilder layer(fmt::format("layer_{}", at));
    const Buffer in = layer.input("X", f32, x.shape());
    layer.output(add_layer(layer, at, heads, in, layer.input("turns", f32, turns.shape())));
    const Buffer y = f.temporary(fmt::format("Y_{}", at), f32, x.shape());
    f.call(layer.build(), {x, turns, y});
    x = y;
  }
  f.output(x);
  return text = to_text(link(Module{{f.build()}}));
}

/// Tiles stage `last`, and computes in its tiles the stages from `first` on.
void tile(Schedule& s, int first, int last) {
  const auto [outer, lane] = s.split(s.get_loops(stage(last))[0], 16);
  for (int at = last - 1; at >= first; --at) s.compute_at(stage(at), outer);
  s.parallel(outer);
  s.vectorize(lane);
}

Schedule in_pairs(int blocks) {
  Schedule s(stages(blocks, true));
  for (int at = 0; at < blocks; at += 2) tile(s, at, at + 1);
  return s;
}

Schedule in_one_loop(int blocks) {
  Schedule s(stages(blocks, true));
  tile(s, 0, blocks - 1);
  return s;
}

Schedule inlined(int blocks) {
  Schedule s(stages(blocks, true));
  for (int at = 0; at < blocks; at += 4) {
    for (int inner = at; inner < at + 3; ++inner) s.compute_inline(stage(inner));
    tile(s, at + 3, at + 3);
  }
  return s;
}

Schedule independent(int blocks) {
  Schedule s(stages(blocks, false));
  for (int at = 0; at < blocks; ++at) tile(s, at, at);
  return s;
}

template <class Machine>
Schedule automatic(int blocks) {
  Schedule s(layers(blocks));
  auto_schedule(s, Machine{});
  return s;
}

template <Model kModel, class Machine>
Schedule automatic_model(int blocks) {
  Schedule s(parse_module(model_text(kModel, blocks)));
  auto_schedule(s, Machine{});
  return s;
}

Schedule replayed(int blocks) {
  static std::map<int, std::string> traces;
  std::string& trace = traces[blocks];
  if (trace.empty()) trace = to_text(automatic_model<Model::varied, GpuMachine>(blocks).trace());
  Schedule s(parse_module(model_text(Model::varied, blocks)));
  s.apply_text(trace);
  s.check_finished();
  return s;
}

struct Shape {
  std::string_view name;
  Schedule (*schedule)(int blocks);
  const char* target = "cpu";

  void compile(int blocks) const {
    const Schedule scheduled = schedule(blocks);
    const std::string source = emit(scheduled.function(), Target::parse(target));
  }

  /// The mean processor time of as many runs as have kMany blocks in all, so that both sizes are
  /// timed for about as long.
  double seconds(int blocks) const {
    const std::clock_t start = std::clock();
    for (int done = 0; done < kMany; done += blocks) compile(blocks);
    return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC * blocks / kMany;
  }

  /// A new thread has no freed nodes to reuse, which would not be counted.
  double peak_bytes(int blocks) const {
    int64_t peak = 0;
    std::thread([&] {
      heap.counting = true;
      compile(blocks);
      peak = heap.peak;
    }).join();
    return static_cast<double>(peak);
  }
};

constexpr Shape kShapes[] = {
    {"pairs", in_pairs},
    {"one-loop", in_one_loop},
    {"inlined", inlined},
    {"independent", independent},
    {"auto-cpu", automatic<CpuMachine>},
    {"auto-gpu", automatic<GpuMachine>, "cuda"},
    {"equal-cpu", automatic_model<Model::equal, CpuMachine>},
    {"equal-gpu", automatic_model<Model::equal, GpuMachine>, "cuda"},
    {"varied-cpu", automatic_model<Model::varied, CpuMachine>},
    {"varied-gpu", automatic_model<Model::varied, GpuMachine>, "cuda"},
    {"called-cpu", automatic_model<Model::called, CpuMachine>},
    {"replay-gpu", replayed, "cuda"},
};

struct Growth {
  double few, many;
  double ratio() const { return many / few; }
};

/// The round with the median ratio.
Growth time_growth(const Shape& shape) {
  std::vector<Growth> rounds(kRounds);
  for (Growth& round : rounds) round = {shape.seconds(kFew), shape.seconds(kMany)};
  std::sort(rounds.begin(), rounds.end(),
            [](const Growth& a, const Growth& b) { return a.ratio() < b.ratio(); });
  return rounds[kRounds / 2];
}

void report(const std::vector<Shape>& shapes) {
  fmt::print("{:<14}{:>14}{:>14}{:>8}\n", "time", "200 blocks", "2,000 blocks", "ratio");
  for (const Shape& shape : shapes) {
    const Growth time = time_growth(shape);
    fmt::print("{:<14}{:>14}{:>14}{:>8.1f}\n", shape.name, format_seconds(time.few),
               format_seconds(time.many), time.ratio());
    std::fflush(stdout);
  }
  fmt::print("\npeak heap (MB)\n");
  for (const Shape& shape : shapes) {
    const Growth bytes = {shape.peak_bytes(kFew), shape.peak_bytes(kMany)};
    fmt::print("{:<14}{:>14.1f}{:>14.1f}{:>8.1f}\n", shape.name, bytes.few / 1e6, bytes.many / 1e6,
               bytes.ratio());
  }
}

}  // namespace
}  // namespace loopwright

/// The arguments, if any, name the shapes to run.
int main(int argc, char** argv) {
  std::vector<loopwright::Shape> shapes;
  for (const loopwright::Shape& shape : loopwright::kShapes) {
    if (argc == 1 || std::find(argv + 1, argv + argc, shape.name) != argv + argc)
      shapes.push_back(shape);
  }
  loopwright::report(shapes);
}
