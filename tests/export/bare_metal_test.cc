// Freestanding C on emulated boards, with no library at all: a call of one would fail to link.

#include <gmock/gmock.h>

#include "auto/auto_schedule.h"
#include "ir/builder.h"
#include "ir/operators.h"
#include "support/exported.h"
#include "support/run.h"

namespace loopwright {
namespace {

struct Board {
  const char* name;
  std::vector<std::string> flags;
  const char* main_memory;
  const char* scratchpad;
  const char* start;  ///< C that starts the board, calls `main` and stops it, and has `putchar`.
  std::vector<std::string> emulator;
};

const Board kCortexM = {"CortexM4",
                        {"--target=thumbv7em-none-eabi", "-mcpu=cortex-m4", "-mfloat-abi=soft"},
                        "0",
                        "0x20000000",
                        R"(#define UART ((volatile unsigned*)0x40004000)
int putchar(int c) { while (UART[1] & 1) {} return UART[0] = c; }
void start(void) {
  UART[4] = 16;
  UART[2] = 1;
  main();
  *(volatile unsigned*)0xe000ed0c = 0x05fa0004;  // Asks for a reset.
  for (;;) {}
}
__attribute__((section(".first"))) const void* const vectors[] = {stack_top, start};
)",
                        {"qemu-system-arm", "-M", "mps2-an386", "-no-reboot"}};

const Board kRiscV = {"Rv32",
                      {"--target=riscv32-none-elf", "-march=rv32imac", "-mno-relax"},
                      "0x80000000",
                      "0x81000000",
                      R"(#define UART ((volatile unsigned char*)0x10000000)
int putchar(int c) { while (!(UART[5] & 32)) {} return UART[0] = c; }
void run(void) {
  main();
  *(volatile unsigned*)0x100000 = 0x5555;  // Turns the board off.
  for (;;) {}
}
__asm__(".section .first, \"ax\"\n.globl start\nstart: la sp, stack_top\n j run\n.text");
)",
                      {"qemu-system-riscv32", "-M", "virt", "-bios", "none"}};

/// A convolution, a depthwise one and a pointwise one with a residual, and a pool, all in int8.
Function int8_network(int64_t side) {
  FunctionBuilder f("net");
  const Buffer x = f.input("X", i8, {side, side, 16});
  const Buffer w1 = f.constant(Constant::copy_of("W1", Tensor::random(i8, {3, 3, 32, 16}, 1)));
  const Buffer scales = f.input("M1", i32, {32});
  const Buffer wd = f.input("WD", i8, {3, 3, 32}), w2 = f.input("W2", i8, {16, 32});
  const ReduceAxis u = reduce_axis("u", 3), v = reduce_axis("v", 3), c16 = reduce_axis("c", 16),
                   c32 = reduce_axis("m", 32), p = reduce_axis("p", 2), q = reduce_axis("q", 2);
  const auto padded = [&](const char* name, const Buffer& from) {
    return f.compute(name, {side + 2, side + 2, from.shape()[2]}, [&](Expr i, Expr j, Expr c) {
      return if_then_else(i >= 1 && i <= side && j >= 1 && j <= side, from(i - 1, j - 1, c),
                          constant(i8, -3));
    });
  };
  const auto narrowed = [](const Expr& wide, int bits) {
    return cast(i8, min(max((wide + (1 << (bits - 1))) >> bits, -128), 127));
  };
  const std::vector<Expr> wide = {side, side, 32};
  const Buffer pad1 = padded("pad1", x);
  const Buffer conv = f.compute("conv", wide, [&](Expr i, Expr j, Expr c) {
    return sum(cast(i32, pad1(i + u, j + v, c16)) * cast(i32, w1(u, v, c, c16)), u, v, c16);
  });
  const Buffer pad2 = padded("pad2", f.compute("q1", wide, [&](Expr i, Expr j, Expr c) {
    return narrowed(cast(i64, conv(i, j, c)) * cast(i64, scales(c)), 6);
  }));
  const Buffer dw = f.compute("dw", wide, [&](Expr i, Expr j, Expr c) {
    return sum(cast(i32, pad2(i + u, j + v, c)) * cast(i32, wd(u, v, c)), u, v);
  });
  const Buffer q2 = f.compute(
      "q2", wide, [&](Expr i, Expr j, Expr c) { return narrowed(cast(i64, dw(i, j, c)) * 3, 6); });
  const Buffer pw = f.compute("pw", x.shape(), [&](Expr i, Expr j, Expr c) {
    return sum(cast(i32, q2(i, j, c32)) * cast(i32, w2(c, c32)), c32);
  });
  const Buffer res = f.compute("res", x.shape(), [&](Expr i, Expr j, Expr c) {
    return narrowed(cast(i64, pw(i, j, c) + cast(i32, x(i, j, c)) * 16), 4);
  });
  f.output(f.compute("pool", {side / 2, side / 2, 16}, [&](Expr i, Expr j, Expr c) {
    return reduce_max(res(2 * i + p, 2 * j + q, c), p, q);
  }));
  return f.build();
}

constexpr const char* kTiledByHand = R"(y, x, c, py, px = sch.get_loops("pool")
yo, yi = sch.split(y, [None, 4])
xo, xi = sch.split(x, [None, 4])
sch.reorder(yo, xo, yi, xi)
sch.compute_inline("q1")
sch.compute_at("res", xo)
sch.compute_at("pw", xo)
sch.compute_at("q2", xo)
sch.compute_at("dw", xo)
sch.compute_at("pad2", xo)
sch.compute_at("conv", xo)
sch.cache_read("conv", "W1", "spm")
sch.set_scope("conv", 0, "spm")
sch.set_scope("pad2", 0, "spm")
sch.set_scope("dw", 0, "spm")
sch.set_scope("q2", 0, "spm")
sch.parallel(yo)
)";

/// It makes each copy as late as it may.
constexpr const char* kLateCopyEngine = R"(static struct copy {
  int32_t tag;
  char* to;
  const char* from;
  long bytes, rows, to_row, from_row, planes, to_plane, from_plane;
} started[2048];
static int count;
void dma_start(int32_t tag, void* to, const void* from, int64_t bytes, int64_t rows, int64_t to_row,
               int64_t from_row, int64_t planes, int64_t to_plane, int64_t from_plane) {
  struct copy* c = &started[count++];
  c->tag = tag, c->to = to, c->from = from, c->bytes = bytes, c->rows = rows, c->planes = planes;
  c->to_row = to_row, c->from_row = from_row, c->to_plane = to_plane, c->from_plane = from_plane;
}
void dma_wait(int32_t tag) {
  for (struct copy* c = started; c < started + count; ++c) {
    if (c->tag != tag) continue;
    for (long p = 0; p < c->planes; ++p)
      for (long r = 0; r < c->rows; ++r)
        for (long b = 0; b < c->bytes; ++b)
          c->to[p * c->to_plane + r * c->to_row + b] = c->from[p * c->from_plane + r * c->from_row + b];
    c->planes = 0;
  }
  while (count > 0 && started[count - 1].planes == 0) --count;
}
)";

class BareMetal : public testing::TestWithParam<const Board*> {
 protected:
  void SetUp() override {
    for (const std::string& program :
         {std::string("clang"), std::string("ld.lld"), board().emulator[0]}) {
      if (!find_program(program)) GTEST_SKIP() << program << " is not installed";
    }
  }
  static const Board& board() { return *GetParam(); }

  /// A section places each arena, and that of "spm" in a memory that has just its capacity.
  static void expect_the_interpreters_bytes(const Function& function, const Function& scheduled,
                                            const Target& target, const std::string& linked = "") {
    const TemporaryFolder folder;
    const std::vector<ExportedFile> files = export_freestanding(scheduled, target, "f");
    write_files(folder, files);
    ExportedCall call(function, seeded_arguments(function));
    call.pass_arenas(files[0].text, true);
    write_file(folder / "main.c",
               call.source() + linked + "extern char stack_top[];\n" + board().start);
    write_file(folder / "board.ld",
               fmt::format(R"(ENTRY(start)
MEMORY {{ main : ORIGIN = {}, LENGTH = 1M  spm : ORIGIN = {}, LENGTH = {} }}
SECTIONS {{
  .spm (NOLOAD) : {{ *(.bss.spm) }} > spm
  .all : {{ KEEP(*(.first)) *(.text* .rodata* .srodata* .data* .sdata* .bss* .sbss*) }} > main
  .stack (NOLOAD) : ALIGN(16) {{ . += 4K; stack_top = .; }} > main
  /DISCARD/ : {{ *(.ARM.exidx* .eh_frame) }}
}}
)",
                           board().main_memory, board().scratchpad, *target.capacity("spm")));
    std::vector<std::string> strict = {"clang",
                                       "-O2",
                                       "-ffreestanding",
                                       "-c",
                                       folder / "f.c",
                                       "-DF_SPM_SECTION=\".bss.spm\"",
                                       "-DF_GLOBAL_SECTION=\".bss.arena\"",
                                       "-o",
                                       folder / "f.o"};
    strict.insert(strict.end(), kStrictFlags.begin(), kStrictFlags.end());
    output_of_command(strict, board().flags);
    output_of_command(
        {"clang", "-O1", "-w", "-ffreestanding", "-c", folder / "main.c", "-o", folder / "main.o"},
        board().flags);
    output_of_command({"ld.lld", "-T", folder / "board.ld", folder / "main.o", folder / "f.o", "-o",
                       folder / "image"});
    std::vector<std::string> emulate = {"timeout", "120"};
    emulate.insert(emulate.end(), board().emulator.begin(), board().emulator.end());
    output_of_command(emulate, {"-display", "none", "-monitor", "none", "-nic", "none", "-serial",
                                "file:" + folder / "printed", "-kernel", folder / "image"});
    const Outputs actual = outputs_of(function, call.after(read_file(folder / "printed")), {});
    EXPECT_TRUE(same_outputs(run_seeded(function), actual));
    const std::vector<int8_t> pooled = actual["pool"].to_vector<int8_t>();
    EXPECT_GT(std::set(pooled.begin(), pooled.end()).size(), 8);
  }
};

TEST_P(BareMetal, ANetworkThatIsTiledByHandGivesTheInterpretersBytes) {
  const Function network = int8_network(24);
  Schedule schedule(network);
  schedule.apply_text(kTiledByHand);
  expect_the_interpreters_bytes(network, schedule.function(),
                                Target::cpu().with_capacity("spm", 32 << 10));
}

TEST_P(BareMetal, ANetworkThatIsFittedToAScratchpadRunsOverACopyEngine) {
  const Function network = int8_network(24);
  const Target target = Target::cpu()
                            .with_capacity("spm", 16 << 10)
                            .with_copy_engine("spm", {"dma_start", "dma_wait"});
  const Function fitted = auto_schedule(network, target).function();
  EXPECT_THAT(export_freestanding(fitted, target)[0].text, testing::HasSubstr("void dma_wait("));
  expect_the_interpreters_bytes(network, fitted, target, kLateCopyEngine);
}

INSTANTIATE_TEST_SUITE_P(Qemu, BareMetal, testing::Values(&kCortexM, &kRiscV),
                         [](const auto& test) { return std::string(test.param->name); });

}  // namespace
}  // namespace loopwright
