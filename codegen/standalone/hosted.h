#pragma once

#include <string>
#include <vector>

#include "codegen/standalone/c_interface.h"

// Exports for a machine with an operating system.

namespace loopwright {

/// The function over arrays in host memory, which both a CPU and a GPU have.
class HostedFunction {
 public:
  HostedFunction(const ExportJob& job, const Function& lowered);

  /// What precedes the definitions: the constants, and what the runtime will define.
  std::string prologue() const;
  std::string declarations() const;
  /// They call the `lw_entry` and use the `lw_sites` that are in scope.
  std::string definitions() const;
  /// Statements that refuse a call until the constants are loaded, if they are in a file.
  std::string check_of_constants() const;
  /// The header, `source` with what loads the constants, and their file.
  std::vector<ExportedFile> files(std::string header, ExportedFile source);

 private:
  const ExportJob& job_;
  const Function& lowered_;
  const std::string linkage_;
  CInterface interface_;
  std::string storage_ = "0";
  std::string constants_;
  std::string weights_;  ///< The bytes of their file, if they go in one.
};

std::vector<ExportedFile> export_for_cpu(const ExportJob& job);
std::vector<ExportedFile> export_for_gpu(const ExportJob& job);

}  // namespace loopwright
