#include "commands.h"

#include <memory>

namespace loopwright::cli {
namespace {

using Flags = std::vector<Flag>;
constexpr Flag::Use kRequired = Flag::Use::required;

Flags operator+(Flags first, const Flags& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Flags program_flags(ProgramOptions& o, Flag::Use target = Flag::Use::optional) {
  return {
      {"PROGRAM", "FILE", &o.path, "TVMScript text or JSON; - is standard input", kRequired},
      {"--function", "NAME", &o.function, "The function, where the file has several"},
      {"--schedule", "S", &o.schedule, "A schedule file, a JSON trace, or auto"},
      {"--intrinsics", "FILE", &o.intrinsics, "Functions NAME_desc and NAME_impl for tensorize"},
      {"--size", "NAME=N", &o.sizes, "The value of a symbolic size"},
      {"--target", "T", &o.target, "interp, cpu, cuda[:sm_80] or sim[:sm_80]", target},
      {"--capacity", "SCOPE=BYTES", &o.capacities, "How much an on-chip scope holds"},
      {"--copy-engine", "SCOPE=START,WAIT", &o.copy_engines,
       "The C functions that copy to and from it"},
      {"--seed", "N", &o.seed, "Seeds sampling primitives and random inputs"},
  };
}

Flag link_flag(std::vector<std::string>& links) {
  return {"--link", "FILE", &links, "C or CUDA source that defines extern functions"};
}

Flag json_flag(bool& json) { return {"--json", "", &json, "Print JSON"}; }

Flag check_flag(bool& check) {
  return {"--check", "", &check, "Compare with the unscheduled program"};
}

Flags call_flags(CallOptions& o) {
  return {
      {"--in", "NAME=FILE", &o.inputs, "A parameter's .npy data, or random, or zeros"},
      {"--scalar", "NAME=VALUE", &o.scalars, "The value of a scalar parameter"},
      link_flag(o.links),
      {"--threads", "N", &o.threads, "How many threads to use; one for each core by default"},
  };
}

Flags flags_of(ShowOptions& o) {
  Flags flags = program_flags(o.program);
  flags.front().use = Flag::Use::optional;  // --list-passes needs no program.
  return flags +
         Flags{
             {"--passes", "A,B,C", &o.passes, "Run these passes first"},
             {"--lowered", "", &o.lowered, "Run all of the target's passes first"},
             {"--list-passes", "", &o.list_passes, "Print the names of the target's passes"},
             {"--time-passes", "", &o.time_passes, "Report how long each pass took"},
             {"--dump", "FOLDER", &o.dump, "Save the program after each pass"},
             {"--steps", "", &o.steps, "Print what each step of the schedule changed"},
             {"--explain", "", &o.explain, "Print what auto chose for each block, and gave up"},
             {"--trace", "", &o.trace, "Print the schedule's steps, as a file that replays"},
             json_flag(o.json),
         };
}

Flags flags_of(MemoryOptions& o) {
  return program_flags(o.program) +
         Flags{{"--passes", "A,B,C", &o.passes, "Run these passes in place of the target's"},
               {"--html", "FILE", &o.html, "Also save a page that draws it"},
               json_flag(o.json)};
}

Flags flags_of(EmitOptions& o) {
  return program_flags(o.program, kRequired) +
         Flags{link_flag(o.links), {"-o,--output", "FILE", &o.output, "Save it instead"}};
}

Flags flags_of(ExportOptions& o) {
  return program_flags(o.program) +
         Flags{
             link_flag(o.links),
             {"--name", "NAME", &o.name, "The name of the C function and of its files"},
             {"--weights-file", "", &o.weights_file,
              "Put the constants in a file that the code maps"},
             {"--freestanding", "", &o.freestanding, "C99 for a machine with no operating system"},
             {"-o,--output", "FOLDER", &o.output, "Where to put the files", kRequired}};
}

Flags flags_of(RunOptions& o) {
  return program_flags(o.program) + call_flags(o.call) +
         Flags{{"--out", "NAME=FILE", &o.outputs, "Save a parameter or a result as .npy"},
               check_flag(o.check)};
}

Flags flags_of(BenchOptions& o) {
  return program_flags(o.program) + call_flags(o.call) +
         Flags{check_flag(o.check), json_flag(o.json)};
}

Flags flags_of(TuneOptions& o) {
  return program_flags(o.program) + call_flags(o.call) +
         Flags{{"--budget", "SECONDS", &o.budget_seconds, "How long to search; 60 by default"},
               {"-o,--output", "FILE", &o.output, "Where to save the best trace"},
               json_flag(o.json)};
}

Flags flags_of(BoundsOptions& o) {
  return {{"QUERIES", "FILE", &o.path, "One JSON query a line; - is standard input", kRequired}};
}

Flags flags_of(SimOptions& o) {
  return {
      {"SOURCE", "FILE", &o.path, "A .ptx or .cu file", kRequired},
      {"--kernel", "NAME", &o.kernel, "The kernel to launch", kRequired},
      {"--grid", "X[,Y,Z]", &o.grid, "Thread blocks", kRequired},
      {"--block", "X[,Y,Z]", &o.block, "Threads in a block", kRequired},
      {"--cluster", "X[,Y,Z]", &o.cluster, "Blocks in a cluster, unless the kernel declares them"},
      {"--shared", "BYTES", &o.shared_bytes, "Dynamic shared memory"},
      {"--arg", "ARG", &o.arguments,
       "in.npy, in.npy:out.npy, null, a scalar such as i32=5, or a tensor map: in.npy@64x32/128"},
      {"--arch", "ARCH", &o.arch, "The device to simulate; sm_80 by default"},
      {"--max-steps", "N", &o.max_steps, "Warp instructions that may pass with no block finishing"},
      {"--counts", "", &o.counts, "Print the counts of each source line"},
      json_flag(o.json),
  };
}

template <class Options>
Command command(std::string name, void (*run)(const Options&), std::string summary,
                std::string example) {
  const auto options = std::make_shared<Options>();
  return {std::move(name), std::move(summary), std::move(example), flags_of(*options),
          [options, run] { run(*options); }};
}

}  // namespace

std::vector<Command> commands() {
  return {
      command<ShowOptions>("show", show_command, "Print a program, after a schedule and passes",
                           "matmul.tir --schedule tiles.py --steps"),

      command<MemoryOptions>("memory", memory_command,
                             "Show the temporaries' compacted shapes, lifetimes and peak",
                             "blur.tir --schedule blur.schedule --size n=1024"),

      command<EmitOptions>("emit", emit_command, "Print the generated C or CUDA",
                           "matmul.tir --schedule auto --target cuda:sm_80"),

      command<ExportOptions>("export", export_command,
                             "Save source and a C header that build without Loopwright",
                             "matmul.tir --schedule auto --target cpu --output kernels"),

      command<RunOptions>("run", run_command, "Compile a program and run it",
                          "matmul.tir --in A=a.npy --in B=b.npy --out C=c.npy --check"),

      command<BenchOptions>("bench", bench_command, "Compile a program and time it",
                            "softmax.py --schedule auto --size m=512 --size n=1024"),

      command<TuneOptions>("tune", tune_command, "Search for a faster schedule, and save its trace",
                           "softmax.py --size m=512 --size n=1024 --budget 30 -o best.py"),

      command<BoundsOptions>("bounds", bounds_command, "Bound and simplify index expressions",
                             "queries.jsonl"),

      command<SimOptions>(
          "sim", sim_command, "Run a CUDA kernel on the simulator, with its checks",
          "scale.cu --kernel scale --grid 4 --block 64 --arg x.npy:y.npy --arg f32=2"),
  };
}

}  // namespace loopwright::cli
