// An exported .cu file holds the function twice: over host arrays, which it copies, and over device
// arrays, for which it only queues kernels. The two share their kernels if those come out the same.

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "codegen/call/backend.h"
#include "codegen/standalone/cuda_runtime.h"
#include "codegen/standalone/host_runtime.h"
#include "codegen/standalone/hosted.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

GeneratedCode generate_standalone(const ExportJob& job, Function lowered) {
  return Backend::of(job.target)
      .generate(std::move(lowered), job.target, job.options.externs, true);
}

Function with_launches_renamed(const Function& lowered) {
  return lowered.with_body(rewrite(lowered.body(), [](const Stmt& stmt) -> Body {
    if (stmt.kind() != StmtKind::launch) return {stmt};
    Launch launch = *stmt.as<Launch>();
    launch.name += "_queued";
    return {stmt.with(std::move(launch))};
  }));
}

std::string kernel_table(const DeviceModule& device, std::string_view space) {
  std::string kernels;
  for (const DeviceKernel& kernel : device.kernels)
    kernels += fmt::format("(const void*){}::{}, ", space, kernel.name);
  return fmt::format("static const void* const lw_kernels[] = {{{}0}};\n", kernels);
}

bool has_tensor_maps(const DeviceModule& device) {
  return std::ranges::any_of(device.kernels,
                             [](const DeviceKernel& one) { return !one.tensor_maps.empty(); });
}

/// The function over device arrays.
class QueuedFunction {
 public:
  /// Nothing if the host has to wait for a value that a kernel computes.
  static std::optional<QueuedFunction> of(const ExportJob& job, const DeviceModule& other) {
    std::vector<bool> arrays;
    for (const Param& param : job.safe.params) arrays.push_back(param.buffer.defined());
    const Function lowered =
        Backend::of(job.target)
            .lower(with_params_on_device(job.safe, arrays, true), job.target, job.options, nullptr);
    if (!only_queues_work(lowered)) return std::nullopt;
    GeneratedCode code = generate_standalone(job, lowered);
    const bool shares = code.device.source == other.source;
    if (!shares) code = generate_standalone(job, with_launches_renamed(lowered));
    return QueuedFunction(job, std::move(code), shares);
  }

  const DeviceModule& device() const { return code_.device; }

  /// Its kernels, if they are its own. The linked sources are in the file already.
  std::string kernels() const {
    if (shares_kernels_) return "";
    std::string_view source = code_.device.source;
    for (const Externs::Source& linked : job_.options.externs.sources()) {
      if (linked.is_cuda()) source.remove_prefix(source.find(linked.text) + linked.text.size());
    }
    return fmt::format("namespace lw_queued_kernels {{\n\n{}\n}}  // namespace lw_queued_kernels\n",
                       source);
  }

  std::string declarations() const {
    return fmt::format(R"(
struct CUstream_st; /* A cudaStream_t points at one. */

/* Call it once on each device, before {0}_enqueue and outside any capture. It loads the kernels,
 * uploads the constants if there are any, and waits. Returns 0, or 1 if the device failed. */
int {0}_prepare(void);

/* How many bytes of workspace {0}_enqueue needs for these sizes, or -1 if it refuses them. */
int64_t {0}_workspace_bytes({1});

/* The same function over arrays on the current device, each aligned to 16 bytes. It only queues work on
 * the stream: it allocates nothing and never waits, so a CUDA graph can capture it. A result is in the
 * workspace or in an argument. Calls that may run at once need a workspace each. Returns as {0} does,
 * but only {0}_finish can tell of an index that a kernel finds out of bounds.
 *
{2} */
{3};

/* Waits for the stream, and returns 0; 1 if the device failed; or 3 if an index was out of bounds in the
 * last call that used the workspace. To wait in any other way is as good, but for that report. */
int {0}_finish(const void* workspace, struct CUstream_st* stream);
)",
                       job_.symbol, interface_.scalar_params(), interface_.notes(),
                       interface_.prototype(job_.symbol + "_enqueue"));
  }

  std::string definitions(const std::string& check_of_constants) const {
    const bool has_constants = !code_.lowered.constants.empty();
    const bool has_checks = std::ranges::any_of(
        code_.device.kernels, [](const DeviceKernel& one) { return !one.sites.empty(); });
    return fmt::format(
        R"(namespace lw_queuing {{

{0}
{1}{2}static const lw_queued lw_function = {{lw_entry, lw_sites, lw_kernels, {3}}};

extern "C" int {4}_prepare(void) {{
{5}{6}  return lw_load_kernels(lw_kernels);
}}

extern "C" int64_t {4}_workspace_bytes({7}) {{
{8}  return lw_workspace_bytes(&lw_function, lw_args, lw_results);
}}

extern "C" {9} {{
{10}{11}  const int lw_status = lw_enqueue(&lw_function, lw_args, lw_results, {12});
{13}  return lw_status;
}}

extern "C" int {4}_finish(const void* workspace, struct CUstream_st* stream) {{
  return lw_finish(&lw_function, workspace, stream);
}}

}}  // namespace lw_queuing
)",
        code_.host.source, site_table(code_.lowered),
        kernel_table(code_.device, shares_kernels_ ? "" : "::lw_queued_kernels"), has_checks,
        job_.symbol, check_of_constants,
        has_constants ? "  if (!lw_place_constants(1)) return 1;\n" : "",
        interface_.scalar_params(), interface_.scalar_packing(),
        interface_.prototype(job_.symbol + "_enqueue"),
        has_constants ? fmt::format("  void* const* lw_placed = lw_place_constants(0);\n  if "
                                    "(!lw_placed) return lw_refuse(\"call {}_prepare first\");\n",
                                    job_.symbol)
                      : "",
        interface_.packing(), last_arguments_, interface_.handovers());
  }

  /// No more temporaries than these are alive at once.
  int allocations() const {
    int count = 0;
    walk_pruned(code_.lowered.root, [&](const Stmt& stmt) {
      count += stmt.kind() == StmtKind::alloc ? 1 : 0;
      return stmt.kind() != StmtKind::launch;
    });
    return count;
  }

 private:
  QueuedFunction(const ExportJob& job, GeneratedCode code, bool shares_kernels)
      : job_(job),
        code_(std::move(code)),
        shares_kernels_(shares_kernels),
        interface_(job, code_.lowered, "lw_placed[{}]") {
    last_arguments_ = interface_.add("void*", "workspace",
                                     "device memory that overlaps no array, aligned to 256 bytes");
    last_arguments_ += ", " + interface_.add("int64_t", "workspace_bytes", "");
    last_arguments_ += ", " + interface_.add("struct CUstream_st*", "stream", "");
  }

  const ExportJob& job_;
  GeneratedCode code_;
  bool shares_kernels_;
  CInterface interface_;
  std::string last_arguments_;
};

/// `-arch=sm_90a` would also ask for the PTX of plain sm_90, which lacks the instructions.
std::string nvcc_flag(const GpuMachine& machine) {
  const std::string arch = machine.arch();
  if (machine.suffix == 0) return "-arch=" + arch;
  return fmt::format("-gencode arch=compute_{},code={}", arch.substr(std::size("sm")), arch);
}

}  // namespace

std::vector<ExportedFile> export_for_gpu(const ExportJob& job) {
  const GeneratedCode code = generate_standalone(
      job, Backend::of(job.target).lower(job.safe, job.target, job.options, nullptr));
  HostedFunction copying(job, code.lowered);
  const std::optional<QueuedFunction> queued = QueuedFunction::of(job, code.device);
  const bool has_constants = !code.lowered.constants.empty();
  const bool has_maps =
      has_tensor_maps(code.device) || (queued && has_tensor_maps(queued->device()));

  // The host's halves are in namespaces, since all define helpers of the same names.
  std::string source = code.device.source + "\n" + (queued ? queued->kernels() : "");
  source += fmt::format("namespace lw_host {{\n\n{}\n{}", c_preamble(), copying.prologue());
  if (has_constants) source += "static void* const* lw_place_constants(int may_upload);\n";
  if (queued) {
    source += fmt::format("enum {{ LW_MOST_ALIVE = {} }};\n{}", queued->allocations() + 1,
                          kQueuedDeclarations);
  }
  source += fmt::format("\nnamespace lw_copying {{\n\n{}\n{}{}\n}}  // namespace lw_copying\n\n",
                        code.host.source, kernel_table(code.device, ""), copying.definitions());
  if (queued) source += queued->definitions(copying.check_of_constants());
  source += fmt::format(R"(
}}  // namespace lw_host

#include <pthread.h>

#include <algorithm>
#include <vector>

namespace lw_host {{
{}{}{}{}{}{}
}}  // namespace lw_host
)",
                        kStandaloneHost, kCudaLaunches,
                        has_maps ? kCudaTensorMaps : "#define lw_tensor_map 0\n", kCudaCopying,
                        queued ? kCudaQueuing : "", has_constants ? kCudaConstants : "");

  const std::string declarations =
      copying.declarations() +
      (queued ? queued->declarations()
              : fmt::format("\n/* There is no {}_enqueue: the host has to wait for a value that a "
                            "kernel computes. */\n",
                            job.symbol));
  const std::string command =
      fmt::format("nvcc {} -c {}.cu", nvcc_flag(*job.target.gpu_machine()), job.symbol);
  return copying.files(header_file(job.symbol, command, declarations),
                       {job.symbol + ".cu", std::move(source)});
}

}  // namespace loopwright
