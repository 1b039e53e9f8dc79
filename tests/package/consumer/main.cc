// A user's program: it sees only the installed headers.

#include <loopwright/loopwright.h>

namespace lw = loopwright;

int main() {
  lw::FunctionBuilder f("matmul");
  auto n = f.size("n");
  auto a = f.input("A", lw::f32, {n, 512});
  auto b = f.input("B", lw::f32, {512, 512});
  auto k = lw::reduce_axis("k", 512);
  f.output(f.compute("C", {n, 512},
                     [&](lw::Expr i, lw::Expr j) { return lw::sum(a(i, k) * b(k, j), k); }));

  lw::Schedule s(f.build());
  auto [i, j, r] = s.loops<3>("C");
  auto [io, ii] = s.split(i, 16);
  s.bind(io, lw::Thread::block_x);
  s.bind(j, lw::Thread::thread_x);

  const auto arguments = lw::make_arguments(s.function(), {.sizes = {{"n", 3}}});
  const lw::Reference reference(s.reference(), arguments);
  reference.check(lw::compile(s.function(), lw::Target::cpu()));
  if (lw::nvrtc_available()) reference.check(lw::compile(s.function(), lw::Target::sim()));
}
