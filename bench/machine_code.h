#pragma once

#include <absl/strings/str_split.h>

#include <algorithm>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "runtime/error.h"
#include "runtime/nvrtc.h"
#include "runtime/os/file.h"
#include "runtime/os/process.h"

namespace loopwright::bench {

/// What ptxas makes of CUDA source for one architecture. It needs no GPU.
class MachineCode {
 public:
  MachineCode(const std::string& source, int arch)
      : output_(compile_cuda(
            source, {.compute_capability = arch, .cubin = true, .flags = {"--ptxas-options=-v"}})) {
  }

  /// The largest stack frame of any kernel. It holds spilled registers, and the arrays that could
  /// not be registers.
  int local_bytes() const {
    const std::vector<int> frames = values("%d bytes stack frame");
    return *std::max_element(frames.begin(), frames.end());
  }
  int registers(const std::string& kernel) const {
    return values("Used %d registers", output_.log.find("'" + kernel + "'")).front();
  }

  /// The share of `opcode` among the instructions of the kernel's main loop: the one that has most
  /// of it. Of several copies, as for the interior and the edge, the worst counts. Empty if no loop
  /// has it. It runs cuobjdump, which must be on the PATH with nvdisasm.
  std::optional<double> main_loop_share(const std::string& kernel,
                                        const std::string& opcode) const {
    const std::vector<Instruction> code = disassemble(kernel);
    std::vector<std::pair<ptrdiff_t, ptrdiff_t>> loops;  // How many of it, and how many in all.
    for (auto end = code.begin(); end != code.end(); ++end) {
      const size_t target = end->text.find("0x", end->text.find("BRA"));
      if (target == std::string::npos) continue;
      const auto address = std::stoul(end->text.substr(target), nullptr, 16);
      const auto start = std::find_if(code.begin(), end,
                                      [&](const Instruction& i) { return i.address == address; });
      const auto is_it = [&](const Instruction& i) { return i.text.find(opcode) != i.text.npos; };
      if (start != end) loops.emplace_back(std::count_if(start, end, is_it), end - start + 1);
    }
    if (loops.empty()) return std::nullopt;
    const auto [count, all] = *std::max_element(loops.begin(), loops.end());
    if (count == 0) return std::nullopt;
    return static_cast<double>(count) / static_cast<double>(all);
  }

 private:
  struct Instruction {
    unsigned long address;
    std::string text;
  };

  /// What the scanf `format` reads from the log, at each place from `from` on where it fits.
  std::vector<int> values(const std::string& format, size_t from = 0) const {
    const std::string whole = format + "%n";
    std::vector<int> found;
    for (size_t at = from; at < output_.log.size(); ++at) {
      int value = 0, length = 0;
      std::sscanf(output_.log.c_str() + at, whole.c_str(), &value, &length);
      if (length > 0) found.push_back(value);
    }
    if (found.empty()) throw Error(ErrorCode::compile, "ptxas did not report: " + format);
    return found;
  }

  std::vector<Instruction> disassemble(const std::string& kernel) const {
    const std::optional<std::string> tool = find_program("cuobjdump");
    if (!tool) throw Error(ErrorCode::io, "cuobjdump is not on the PATH; ./dev bench installs it");
    const TemporaryFolder folder;
    write_file(folder / "kernel.cubin", output_.image);
    const ProcessResult result =
        run_process({*tool, "-sass", "-fun", kernel, folder / "kernel.cubin"});
    if (!result.succeeded) throw Error(ErrorCode::io, result.output);
    std::vector<Instruction> code;
    for (const auto& piece : absl::StrSplit(result.output, '\n')) {
      const std::string line(piece);
      unsigned long address = 0;
      int length = 0;
      std::sscanf(line.c_str(), " /*%lx*/%n", &address, &length);
      if (length > 0) code.push_back({address, line.substr(length, line.find(';') - length)});
    }
    return code;
  }

  NvrtcOutput output_;
};

}  // namespace loopwright::bench
