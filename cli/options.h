#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

// What each subcommand is given, and the function that runs it. A subcommand prints its results on
// stdout and fails by throwing: an Error gives exit status 1, and a UsageError 2.

namespace loopwright::cli {

/// The values of a repeated `--flag name=value`, in order. No name occurs twice.
using Assignments = std::vector<std::pair<std::string, std::string>>;

/// A command line that is wrong whatever its files hold.
struct UsageError {
  std::string message;
};

/// What program.h loads.
struct ProgramOptions {
  std::string path;
  std::string function;  ///< Empty for the only one, or "main".
  std::string schedule;  ///< Empty for none.
  std::vector<std::string> intrinsics;
  Assignments sizes;
  std::string target;  ///< Empty for the subcommand's default.
  Assignments capacities;
  Assignments copy_engines;
  uint64_t seed = 0;
};

/// What a subcommand that calls the program needs.
struct CallOptions {
  Assignments inputs;
  Assignments scalars;
  std::vector<std::string> links;
  int threads = 0;  ///< Zero for every core.
};

struct ShowOptions {
  ProgramOptions program;
  std::vector<std::string> passes;
  bool lowered = false;
  bool list_passes = false;
  bool time_passes = false;
  std::string dump;
  bool steps = false;
  bool trace = false;
  bool explain = false;
  bool json = false;
};
void show_command(const ShowOptions& options);

struct MemoryOptions {
  ProgramOptions program;
  std::vector<std::string> passes;
  std::string html;
  bool json = false;
};
void memory_command(const MemoryOptions& options);

struct EmitOptions {
  ProgramOptions program;
  std::vector<std::string> links;
  std::string output = "-";
};
void emit_command(const EmitOptions& options);

struct ExportOptions {
  ProgramOptions program;
  std::vector<std::string> links;
  std::string name;  ///< Empty for the function's own.
  std::string output;
  bool weights_file = false;
  bool freestanding = false;
};
void export_command(const ExportOptions& options);

struct RunOptions {
  ProgramOptions program;
  CallOptions call;
  Assignments outputs;
  bool check = false;
};
void run_command(const RunOptions& options);

struct BenchOptions {
  ProgramOptions program;
  CallOptions call;
  bool check = false;
  bool json = false;
};
void bench_command(const BenchOptions& options);

struct TuneOptions {
  ProgramOptions program;
  CallOptions call;
  double budget_seconds = 60;
  std::string output = "-";
  bool json = false;
};
void tune_command(const TuneOptions& options);

struct BoundsOptions {
  std::string path;
};
void bounds_command(const BoundsOptions& options);

struct SimOptions {
  std::string path;
  std::string kernel;
  std::vector<std::string> grid;  ///< One to three numbers, unchecked, as is the block.
  std::vector<std::string> block;
  std::vector<std::string> cluster;  ///< Empty for what the kernel declares.
  uint64_t shared_bytes = 0;
  std::vector<std::string> arguments;
  std::string arch = "sm_80";
  uint64_t max_steps = 0;  ///< Zero for the simulator's default.
  bool counts = false;
  bool json = false;
};
void sim_command(const SimOptions& options);

}  // namespace loopwright::cli
