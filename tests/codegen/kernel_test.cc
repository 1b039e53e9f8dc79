#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <thread>

#include "codegen/arguments.h"
#include "codegen/export.h"
#include "codegen/reference.h"
#include "ir/builder.h"
#include "ir/json.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "runtime/nvrtc.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"
#include "support/errors.h"

namespace loopwright {
namespace {

using Floats = std::vector<float>;
using testing::HasSubstr;
constexpr ErrorCode kBad = ErrorCode::invalid_argument;

Function scale() {
  return parse_function(R"(
@T.prim_func
def scale(x: T.handle, y: T.handle, factor: T.float32, shift: T.int8):
    rows, n, pitch = T.int32(), T.int32(), T.int32()
    X = T.match_buffer(x, (rows, 2 * n + 1), "float32")
    Y = T.match_buffer(y, (rows, n), "float32", strides=(pitch, 1))
    T.assume(n % 2 == 0)
    for i in T.parallel(rows):
        for j in range(n):
            Y[i, j] = X[i, 2 * j] * factor + T.Cast("float32", shift)
)");
}

/// Each row goes through a temporary of symbolic size, and the result is a view of another.
Function reversed_sums() {
  return parse_function(R"(
@T.prim_func
def reversed_sums(x: T.handle):
    m, n = T.int32(), T.int32()
    X = T.match_buffer(x, (m, n), "float32")
    Row = T.alloc_buffer((m, n), "float32")
    Sums = T.alloc_buffer((m, n), "float32")
    for i in T.parallel(m):
        for j in range(n):
            Row[i, j] = X[i, j] * T.float32(2)
        for j in range(n):
            Sums[i, j] = Row[i, j] + Row[i, n - 1 - j]
    Flat = T.decl_buffer((m * n,), "float32", data=Sums.data)
    return Flat
)");
}

Function with_extern() {
  return parse_function(R"(
@T.prim_func
def outer(X: T.Buffer((3, 4), "float32"), Y: T.Buffer((3,), "float32")):
    for i in T.parallel(3):
        with T.block("row"):
            T.reads(X[i, 0:4])
            T.writes(Y[i])
            Y[i] = T.call_extern("float32", "step", T.address_of(X[i, 0]), 4, T.float32(0.5)) + T.call_extern("float32", "cbrtf", T.float32(8))
)");
}
constexpr const char* kStep = "float step(const float* x, int n, float w) { return w * x[n - 1]; }";

class OnHost : public testing::TestWithParam<const char*> {
 protected:
  Target target() const { return Target::parse(GetParam()); }
};

TEST_P(OnHost, SizesComeFromShapesAndStrides) {
  const Tensor wide = Tensor::zeros(f32, {2, 3});
  compile(scale(), target())(Tensor::of<float>({2, 5}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}),
                             wide.view({2, 2}, {3, 1}, 1), 2, 1);
  EXPECT_EQ(wide.to_vector<float>(), (Floats{0, 1, 5, 0, 11, 15}));
}

TEST_P(OnHost, AWrongArgumentIsNamed) {
  const Kernel kernel = compile(scale(), target());
  const Tensor x = Tensor::zeros(f32, {3, 5});
  const Tensor y = Tensor::zeros(f32, {3, 2});
  EXPECT_TRUE(throws([&] { kernel(x, y); }, kBad, {"4 arguments", "factor"}));
  EXPECT_TRUE(throws(
      [&] {
        kernel(Tensor::zeros(f64, {3, 5}), y, 1, 1);
      },
      kBad, {"\"X\"", "dtype", "float64"}));
  EXPECT_TRUE(throws([&] { kernel(x, Tensor::zeros(f32, {6}), 1, 1); }, kBad, {"\"Y\"", "rank"}));
  EXPECT_TRUE(throws(
      [&] {
        kernel(x, Tensor::zeros(f32, {4, 2}), 1, 1);
      },
      kBad, {"\"Y\"", "shape", "rows = 3 (from \"X\")"}));
  EXPECT_TRUE(throws(
      [&] {
        kernel(Tensor::zeros(f32, {3, 6}), y, 1, 1);
      },
      kBad, {"\"X\"", "shape"}));
  EXPECT_TRUE(throws([&] { kernel(x.view({3, 5}, {1, 3}), y, 1, 1); }, kBad, {"\"X\"", "strides"}));
  EXPECT_TRUE(throws([&] { kernel(x, y.view({3, 2}, {1, 3}), 1, 1); }, kBad, {"\"Y\"", "strides"}));
  EXPECT_TRUE(throws([&] { kernel(x, y.view({3, 2}, {1, 1}), 1, 1); }, kBad, {"\"Y\"", "overlap"}));
  EXPECT_TRUE(throws(
      [&] {
        kernel(x, x.view({3, 2}), 1, 1);
      },
      kBad, {"\"Y\"", "overlaps", "\"X\""}));
  EXPECT_TRUE(throws(
      [&] {
        kernel(x, Tensor::wrap(y.raw_data(), f32, {3, 2}, {}, Device::cuda()), 1, 1);
      },
      kBad, {"\"Y\"", "device", "cuda:0"}));
  EXPECT_TRUE(throws(
      [&] {
        kernel(x, Tensor::wrap(static_cast<char*>(y.raw_data()) + 1, f32, {3, 2}), 1, 1);
      },
      kBad, {"\"Y\"", "misaligned"}));
  EXPECT_TRUE(throws([&] { kernel(x, Tensor(), 1, 1); }, kBad, {"\"Y\"", "undefined"}));
  EXPECT_TRUE(throws([&] { kernel(x, y, x, 1); }, kBad, {"\"factor\"", "number"}));
  EXPECT_TRUE(throws([&] { kernel(x, y, 1, 200); }, kBad, {"\"shift\"", "200"}));
  EXPECT_TRUE(throws([&] { kernel(x, y, 1, 0.5); }, kBad, {"\"shift\"", "0.5"}));
  EXPECT_TRUE(throws(
      [&] {
        kernel(x.view({3, 3}), y.view({3, 1}), 1, 1);
      },
      kBad, {"n % 2 == 0", "n = 1"}));
}

TEST_P(OnHost, ColumnsOfOneMatrixDoNotOverlap) {
  const Kernel kernel = compile(parse_function(R"(
@T.prim_func
def move(x: T.handle, y: T.handle):
    X = T.match_buffer(x, (2, 2), "float32", strides=(4, 1))
    Y = T.match_buffer(y, (2, 2), "float32", strides=(4, 1))
    for i, j in T.grid(2, 2):
        Y[i, j] = X[i, j]
)"),
                                target());
  const Tensor both = Tensor::of<float>({2, 4}, {0, 1, 2, 3, 4, 5, 6, 7});
  kernel(both.view({2, 2}, {4, 1}, 2), both.view({2, 2}, {4, 1}));
  EXPECT_EQ(both.to_vector<float>(), (Floats{2, 3, 2, 3, 6, 7, 6, 7}));
  EXPECT_TRUE(throws(
      [&] {
        kernel(both.view({2, 2}, {4, 1}, 1), both.view({2, 2}, {4, 1}));
      },
      kBad, {"overlaps"}));
}

TEST_P(OnHost, ResultsOutliveTheKernelAndKeepArgumentsAlive) {
  const std::vector<Tensor> sums = compile(
      reversed_sums(), target(), {.threads = 3})(Tensor::of<float>({2, 3}, {1, 2, 4, 8, 16, 32}));
  EXPECT_EQ(sums.at(0).to_vector<float>(), (Floats{10, 8, 10, 80, 64, 80}));
  EXPECT_EQ(compile(reversed_sums(), target())(Tensor::zeros(f32, {0, 3})).at(0).size(), 0);

  FunctionBuilder f("flip");
  f.result(f.transpose("Flipped", f.input("X", f32, {2, 3})));
  const std::vector<Tensor> flipped =
      compile(f.build(), target())(Tensor::of<float>({2, 3}, {0, 1, 2, 3, 4, 5}));
  EXPECT_EQ(flipped.at(0).to_vector<float>(), (Floats{0, 3, 1, 4, 2, 5}));
}

TEST_P(OnHost, ExternFunctionsComeFromCOrFromCpp) {
  const Tensor x = Tensor::of<float>({3, 4}, {0, 0, 0, 2, 0, 0, 0, 4, 0, 0, 0, 6});
  const auto run = [&](const Externs& externs) {
    const Tensor y = Tensor::zeros(f32, {3});
    compile(with_extern(), target(), {.externs = externs})(x, y);
    return y.to_vector<float>();
  };
  EXPECT_EQ(run(Externs().link_source(kStep)), (Floats{3, 4, 5}));
  const float bias = 10;
  EXPECT_EQ(run(Externs().add("step", [&](const float* row, int64_t n,
                                          double w) { return w * row[n - 1] + bias; })),
            (Floats{13, 14, 15}));
  EXPECT_TRUE(throws([&] { run(Externs().add("step", [](float*) { return 0; })); }, kBad,
                     {"\"step\"", "3"}));
  EXPECT_THROW(
      run(Externs().add("step", [](void*, int, float) -> float { throw std::range_error("no"); })),
      std::range_error);
}

TEST_P(OnHost, AMissingExternFunctionIsNamed) {
  const Function function = parse_function(
      "@T.prim_func\ndef f(X: T.Buffer((1,), \"int32\")):\n  X[0] = T.call_extern(\"int32\", "
      "\"nowhere\")");
  EXPECT_TRUE(
      throws([&] { compile(function, target()); }, ErrorCode::compile, {"\"nowhere\"", "--link"}));
}

INSTANTIATE_TEST_SUITE_P(Kernel, OnHost, testing::Values("interp", "cpu"),
                         [](const auto& given) { return std::string(given.param); });

TEST(Kernel, ManyThreadsMayCallOne) {
  const Kernel kernel = compile(reversed_sums(), Target::cpu(), {.threads = 4});
  const Reference reference(reversed_sums(),
                            make_arguments(reversed_sums(), {{{"m", 37}, {"n", 301}}}));
  std::atomic<int> exact = 0;
  std::vector<std::thread> callers;
  for (int i = 0; i < 4; ++i) {
    callers.emplace_back([&] {
      for (int round = 0; round < 10; ++round) exact += reference.check(kernel) == 0 ? 1 : 0;
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(exact, 40);
}

TEST(Kernel, AFailedAllocationIsAnError) {
  const Var n("n");
  const Buffer small("Small", f32, {n});
  const Buffer cube("Cube", f32, {n, n, n});
  const Function function = Function{.name = "f", .params = {n}, .sizes = {n}}.with_body(
      {Alloc{small, Storage::host}, Alloc{cube, Storage::host}, Free{cube}, Free{small}});
  const Kernel kernel = compile(function, Target::cpu(), {.pipeline = Pipeline()});
  EXPECT_TRUE(
      throws([&] { kernel(100000); }, ErrorCode::limit, {"4000000000000000 bytes", "\"Cube\""}));
  // The size is 2^68, which wraps to 0.
  EXPECT_TRUE(throws([&] { kernel(1 << 22); }, ErrorCode::limit, {"\"Cube\""}));
  EXPECT_NO_THROW(kernel(3));
}

TEST(Kernel, NamesCannotBecomeCode) {
  for (const char* name : {"int", "größe", "a b\"); abort(); /*\n\\", "rt", "lw_entry", "__linux__",
                           "args", "1", "f32x16", "int64_t", ""}) {
    const Var i(name);
    const Buffer x(name, f32, {4});
    const Buffer t(name, f32, {4});
    const Function function = Function{.name = name, .params = {x}}.with_body(
        {Alloc{t, Storage::host},
         For{i, {0, 4}, {store(t, {i}, x(i) + 1), store(x, {i}, t(i))}, LoopKind::parallel},
         Free{t}});
    const Tensor data = Tensor::zeros(f32, {4});
    compile(function, Target::cpu(), {.pipeline = Pipeline()})(data);
    EXPECT_EQ(data.to_vector<float>(), Floats(4, 1)) << name;
  }
  const auto call = [] {
    compile(Function{.name = "f"}.with_body({Evaluate{call_extern(i32, "abort(); abs", {})}}),
            Target::cpu());
  };
  EXPECT_TRUE(throws(call, ErrorCode::invalid_program, {"extern function"}));
}

TEST(Emit, ReadsLikeTheProgram) {
  const std::string source = emit(scale(), Target::cpu());
  EXPECT_THAT(source, HasSubstr("const float* __restrict X"));
  EXPECT_THAT(source, HasSubstr("for (int64_t j = 0; j < n; ++j) {"));
  EXPECT_THAT(source, HasSubstr("] * factor + "));
}

Function row_sums(const std::string& loop, const std::string& term) {
  return parse_function(R"(
@T.prim_func
def sums(x: T.handle, y: T.handle):
    m, n = T.int32(), T.int32()
    X = T.match_buffer(x, (m, n), "float32")
    Y = T.match_buffer(y, (m,), "float32")
    for i in range(m):
        Y[i] = T.float32(0)
        for k in range()" +
                        loop + "):\n            Y[i] = Y[i] + " + term + "\n");
}

TEST(Reference, AcceptsReassociationAndCatchesOneMissingTerm) {
  const Function forward = row_sums("n", "X[i, k]");
  const Kernel backward = compile(row_sums("n", "X[i, n - 1 - k]"), Target::cpu());
  const Kernel short_one = compile(row_sums("n - 1", "X[i, k]"), Target::cpu());
  for (const Sizes& sizes : {Sizes{{"m", 50}, {"n", 100}}, Sizes{{"m", 1}, {"n", 20000}},
                             Sizes{{"m", 200}, {"n", 50000}}}) {
    const Reference reference(forward, make_arguments(forward, {sizes}));
    EXPECT_EQ(to_string(reference.target()), sizes.at("m") == 200 ? "cpu" : "interp");
    EXPECT_GT(reference.check(backward), 0);
    EXPECT_TRUE(throws([&] { reference.check(short_one); }, ErrorCode::check_failed,
                       {"elements of Y", "Y["}));
  }
}

TEST(Reference, AcceptsCancellationAndCatchesNan) {
  const Function forward = row_sums("n", "X[i, k]");
  const std::vector<ParamValue> arguments = make_arguments(
      forward, {.values = {{"X", Tensor::of<float>({1, 4}, {1e4F, 1e-4F, -1e4F, 2e-4F})}}});
  const Reference reference(forward, arguments);
  EXPECT_GT(reference.check(compile(row_sums("n", "X[i, n - 1 - k]"), Target::interp())), 1e-4);
  const Kernel poisoned = compile(row_sums("n", "T.sqrt(X[i, k])"), Target::interp());
  EXPECT_TRUE(throws([&] { reference.check(poisoned); }, ErrorCode::check_failed, {"Y[0] is nan"}));
}

TEST(Arguments, AreMadeFromSizesAndInputs) {
  const std::map<std::string, ParamValue> scalars = {{"factor", Scalar::from_float(f64, 2)},
                                                     {"shift", Scalar::from_int(i64, 1)}};
  KnownArguments known = {.values = scalars};
  EXPECT_TRUE(throws([&] { make_arguments(scale(), known); }, kBad, {"\"rows\"", "--size"}));
  known.values["X"] = Tensor::zeros(f32, {3, 9});
  EXPECT_EQ(infer_sizes(scale(), make_arguments(scale(), known)),
            (Sizes{{"rows", 3}, {"n", 4}, {"pitch", 4}}));
  known.sizes = {{"pitch", 7}};
  EXPECT_EQ(std::get<Tensor>(make_arguments(scale(), known)[1]).strides(), (Tensor::Shape{7, 1}));
  known.sizes = {{"rows", 2}};
  EXPECT_TRUE(throws([&] { make_arguments(scale(), known); }, kBad, {"\"X\"", "[2, 9]"}));
  known.sizes = {{"row", 2}};
  EXPECT_TRUE(throws([&] { make_arguments(scale(), known); }, kBad, {"\"row\"", "rows"}));
}

TEST(Arguments, RandomIndicesStayInBounds) {
  const Function gather = parse_function(R"(
@T.prim_func
def gather(X: T.Buffer((3,), "float32"), I: T.Buffer((50,), "int32"), Y: T.Buffer((50,), "float32")):
    for i in range(50):
        Y[i] = X[I[i]]
)");
  EXPECT_THAT(std::get<Tensor>(make_arguments(gather)[1]).to_vector<int32_t>(),
              testing::AllOf(testing::Each(testing::AnyOf(0, 1, 2)), testing::Contains(2)));
}

/// Sets an environment variable while it lives.
class Setting {
 public:
  Setting(const char* name, const char* value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    ::setenv(name, value, 1);
  }
  ~Setting() { old_ ? ::setenv(name_, old_->c_str(), 1) : ::unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

TEST(SavedKernel, LoadsWithNoCompilerUnlessItIsDamaged) {
  const TemporaryFolder folder;
  const Externs externs = Externs().link_source(kStep);
  save_kernel(folder / "outer.kernel", compile(with_extern(), Target::cpu(), {.externs = externs}));
  const Reference reference(with_extern(), make_arguments(with_extern()), externs);
  const Setting no_compiler("LOOPWRIGHT_CC", "no-such-compiler");
  EXPECT_TRUE(
      throws([] { compile(scale(), Target::cpu()); }, ErrorCode::compile, {"no-such-compiler"}));
  EXPECT_LT(reference.check(load_kernel(folder / "outer.kernel")), 1e-6);
  const std::string bytes = read_file(folder / "outer.kernel");
  for (const size_t size : {size_t{0}, size_t{22}, bytes.size() - 1}) {
    write_file(folder / "cut", bytes.substr(0, size));
    EXPECT_TRUE(throws([&] { load_kernel(folder / "cut"); }, ErrorCode::syntax, {"cut"}));
  }
}

TEST(SavedKernel, ResultsKeepTheirSymbolicShapes) {
  const TemporaryFolder folder;
  save_kernel(folder / "sums", compile(reversed_sums(), Target::cpu()));
  Pipeline renewing = Pipeline::lowering(Target::cpu());
  renewing.append(
      {"renew", [](const Function& f, PassContext&) { return function_from_json(to_json(f)); }});
  for (const Kernel& kernel : {load_kernel(folder / "sums"),
                               compile(reversed_sums(), Target::cpu(), {.pipeline = renewing})}) {
    EXPECT_EQ(kernel(Tensor::of<float>({1, 3}, {1, 2, 4}))[0].to_vector<float>(),
              (std::vector<float>{10, 8, 10}));
  }
}

TEST(Export, BuildsWithCcAloneAndRuns) {
  const TemporaryFolder folder;
  for (const Function& function : {scale(), reversed_sums()}) {
    for (const ExportedFile& file : export_source(function, Target::cpu()))
      write_file(folder / file.name, file.text);
  }
  write_file(folder / "main.c", R"(#include <stdio.h>
#include "reversed_sums.h"
#include "scale.h"
int main(void) {
  float x[] = {1, 2, 4, 8, 16, 32}, y[2], *flat;
  void* storage;
  if (reversed_sums(x, 2, 3, &flat, &storage) || scale(x, y, 3, 1, 1, 2, 2)) return 1;
  printf("%g %g %g %d", flat[0], flat[4], y[1], scale(x, y, 3, 1, 1, 1, 2));
  reversed_sums_free(storage);
})");
  const ProcessResult built =
      run_process({*find_program("cc"), "-Wall", "-Werror", folder / "main.c", folder / "scale.c",
                   folder / "reversed_sums.c", "-pthread", "-o", folder / "main"});
  ASSERT_TRUE(built.succeeded) << built.output;
  EXPECT_EQ(run_process({folder / "main"}).output, "10 64 13 2");
  EXPECT_TRUE(throws([] { export_source(scale(), Target::cpu(), "a b"); }, kBad, {"a_b"}));
}

TEST(Export, NamesCannotBecomeCodeOrReplaceTheCLibrary) {
  const TemporaryFolder folder;
  std::vector<std::string> command = {*find_program("cc"), "-Wall", "-Werror", "-fsyntax-only"};
  std::vector<std::string> written;
  for (const std::string name : {"read", "y0", "../*/ @ \\\n#oops ?\?/"}) {
    const Var n(name + "n");
    const Buffer x(name, f32, {n});
    const Function function =
        Function{.name = name, .params = {x}, .sizes = {n}, .facts = {n > 0}}.with_body(
            {store(x, {0}, 1)});
    for (const ExportedFile& file : export_source(function, Target::cpu())) {
      write_file(command.emplace_back(folder / file.name), file.text);
      written.push_back(file.name);
    }
  }
  EXPECT_THAT(written,
              testing::ElementsAre("read_.h", "read_.c", "y0_.h", "y0_.c", "oops.h", "oops.c"));
  const ProcessResult built = run_process(command);
  EXPECT_TRUE(built.succeeded) << built.output;
  EXPECT_TRUE(throws([] { export_source(scale(), Target::cpu(), "select"); }, kBad, {"select_"}));
}

TEST(Export, BuildsWithNvccAlone) {
  const std::optional<std::string> nvcc =
      find_program("nvcc") ? find_program("nvcc") : find_program("/usr/local/cuda/bin/nvcc");
  if (!nvcc) GTEST_SKIP() << "nvcc is not installed";
  const TemporaryFolder folder;
  for (const ExportedFile& file : export_source(reversed_sums(), Target::cuda("sm_80")))
    write_file(folder / file.name, file.text);
  write_file(folder / "main.c",
             "#include \"reversed_sums.h\"\nint main(void) { float* flat; void* storage; return "
             "reversed_sums(0, -1, 0, &flat, &storage); }");
  const ProcessResult built = run_process({*nvcc, "-arch=sm_80", folder / "main.c",
                                           folder / "reversed_sums.cu", "-o", folder / "main"});
  EXPECT_TRUE(built.succeeded);
  EXPECT_EQ(built.output, "");
}

TEST(Kernel, NeverWritesAReadOnlyTensor) {
  FunctionBuilder f("twice");
  const Buffer x = f.input("X", f32, {2});
  f.output(f.compute("Y", {2}, [&](const Expr& i) { return x(i) * 2; }));
  f.result(f.reshape("V", x, {2, 1}));
  const Function twice = f.build();
  const Tensor input = Tensor::of<float>({2}, {1, 2}).as_read_only();
  const Tensor output = Tensor::zeros(f32, {2});
  for (const Target& target : {Target::interp(), Target::cpu()}) {
    const Kernel kernel = compile(twice, target);
    EXPECT_TRUE(kernel.call({input, output})[0].is_read_only());
    EXPECT_EQ(output.to_vector<float>(), (Floats{2, 4}));
    EXPECT_TRUE(throws([&] { kernel(output, input); }, kBad, {"\"Y\"", "read-only"}));
  }
  EXPECT_TRUE(throws([&] { interpret(twice, {output, input}); }, kBad, {"Y", "read-only"}));
}

}  // namespace
}  // namespace loopwright
