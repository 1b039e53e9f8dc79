#include "codegen/standalone/hosted.h"

#include <fmt/core.h>

#include "codegen/call/backend.h"
#include "codegen/call/constants.h"
#include "codegen/standalone/host_runtime.h"

namespace loopwright {

HostedFunction::HostedFunction(const ExportJob& job, const Function& lowered)
    : job_(job),
      lowered_(lowered),
      linkage_(job.target.is_gpu() ? "extern \"C\" " : ""),
      interface_(job, lowered, job.target.is_gpu() ? "lw_placed[{}]" : "lw_constants[{}].data") {
  if (!lowered.results.empty()) {
    storage_ = interface_.add(
        "void**", "storage",
        fmt::format("gets what to pass to {}_free when the results are no longer needed",
                    job.symbol));
  }
  if (job.constants == ExportedConstants::in_file) {
    ConstantsFile file = constants_file(lowered.constants);
    weights_ = std::move(file.bytes);
    constants_ = std::move(file.table);
  } else if (!lowered.constants.empty()) {
    constants_ = constant_arrays(lowered.constants);
  }
}

std::string HostedFunction::prologue() const {
  return fmt::format("{}{}", kStandaloneDeclarations, constants_);
}

std::string HostedFunction::declarations() const {
  const bool uploads = job_.target.is_gpu() && !lowered_.constants.empty();
  std::string text = fmt::format(
      R"(/* Arrays are in host memory, and dense and row-major unless strides are given, in elements. One that
 * is written must not overlap another. Returns 0; 1 if memory or the device failed; 2 if the arguments
 * are refused, and nothing has run; or 3 if an index was out of bounds, and its access was not made.
 *
{}{} */
{};
)",
      interface_.notes(),
      uploads ? " * The first call on a device uploads the constants, which then stay there.\n"
              : "",
      interface_.prototype(job_.symbol));
  if (!weights_.empty()) {
    text += fmt::format(
        "/* Call it once, first, with the path of {0}.weights. Returns 0, or 2 if it cannot use "
        "that. */\nint {0}_load(const char* path);\n",
        job_.symbol);
  }
  if (!lowered_.results.empty()) text += fmt::format("void {}_free(void* storage);\n", job_.symbol);
  return text +
         fmt::format(
             "\n/* Why the last call on this thread failed. */\nconst char* {}_error(void);\n",
             job_.symbol);
}

std::string HostedFunction::check_of_constants() const {
  if (weights_.empty()) return "";
  return fmt::format("  if (!lw_has_constants) return lw_refuse(\"call {}_load first\");\n",
                     job_.symbol);
}

std::string HostedFunction::definitions() const {
  std::string first = check_of_constants();
  if (job_.target.is_gpu() && !lowered_.constants.empty())
    first += "  void* const* lw_placed = lw_place_constants(1);\n  if (!lw_placed) return 1;\n";
  std::string text =
      fmt::format(R"(
{6}
{0}const char* {1}_error(void) {{ return lw_explanation(); }}

{0}{2} {{
{3}{4}  const int lw_status = lw_run(lw_entry, lw_sites, lw_args, lw_results, {5});
{7}  return lw_status;
}}
)",
                  linkage_, job_.symbol, interface_.prototype(job_.symbol), first,
                  interface_.packing(), storage_, site_table(lowered_), interface_.handovers());
  if (!weights_.empty()) {
    text += fmt::format("\n{}int {}_load(const char* path) {{ return lw_load_constants(path); }}\n",
                        linkage_, job_.symbol);
  }
  if (!lowered_.results.empty()) {
    text += fmt::format("\n{}void {}_free(void* storage) {{ lw_release(storage); }}\n", linkage_,
                        job_.symbol);
  }
  return text;
}

std::vector<ExportedFile> HostedFunction::files(std::string header, ExportedFile source) {
  std::vector<ExportedFile> all = {{job_.symbol + ".h", std::move(header)}, std::move(source)};
  if (weights_.empty()) return all;
  const bool is_cuda = job_.target.is_gpu();
  all.back().text +=
      fmt::format("{}{}{}{}", kStandaloneFileHeaders, is_cuda ? "\nnamespace lw_host {\n" : "",
                  kStandaloneConstantsFile, is_cuda ? "\n}  // namespace lw_host\n" : "");
  all.push_back({job_.symbol + ".weights", std::move(weights_)});
  return all;
}

std::vector<ExportedFile> export_for_cpu(const ExportJob& job) {
  const Backend& backend = Backend::of(job.target);
  const GeneratedCode code =
      backend.generate(backend.lower(job.safe, job.target, job.options, nullptr), job.target,
                       job.options.externs, true);
  HostedFunction function(job, code.lowered);
  const std::string command = fmt::format(
      "cc -O2 -march=native -fno-math-errno -c {}.c, and link with -lm -pthread", job.symbol);
  std::string source = fmt::format(R"({}
{}{}{}
#include <pthread.h>
#include <unistd.h>

#ifndef LW_THREADS
#define LW_THREADS sysconf(_SC_NPROCESSORS_ONLN)
#endif
{}{})",
                                   c_preamble(), function.prologue(), code.host.source,
                                   function.definitions(), kStandaloneHost, kStandaloneCpu);
  return function.files(header_file(job.symbol, command, function.declarations()),
                        {job.symbol + ".c", std::move(source)});
}

}  // namespace loopwright
