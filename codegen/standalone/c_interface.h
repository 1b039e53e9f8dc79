#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "codegen/export.h"
#include "codegen/source/names.h"

namespace loopwright {

/// One function to export.
struct ExportJob {
  const Function& safe;  ///< What make_safe() gave.
  const Target& target;
  const CompileOptions& options;
  std::string symbol;
  ExportedConstants constants = ExportedConstants::in_source;
};

/// The parameters of an exported function, and how they reach the entry point of generated code.
class CInterface {
 public:
  /// `constant` is the address of a constant, with `{}` for its number.
  CInterface(const ExportJob& job, const Function& lowered, std::string_view constant);

  /// Adds a last parameter, and returns its name.
  std::string add(std::string_view type, std::string_view hint, std::string_view note);

  std::string prototype(std::string_view name) const;
  /// The lines of a comment that describe the parameters, and the facts that they must meet.
  std::string notes() const { return notes_ + facts_; }
  /// Declares `lw_args` and `lw_results` for the entry point.
  std::string packing() const;
  /// Passes `lw_results` on to the caller.
  const std::string& handovers() const { return handovers_; }

  /// The same for a function of the sizes and scalars alone. Its arrays are far apart, and nowhere.
  std::string scalar_params() const;
  std::string scalar_packing() const;

 private:
  void add_param(const Param& param, bool is_written);
  void add_result(const Buffer& result, const std::vector<Expr>& strides);
  void add_array(const std::string& address);
  std::string packing_of(const std::string& addresses) const;

  Names names_;
  std::vector<std::string> params_;
  std::vector<std::string> scalar_params_;
  std::string arguments_;
  std::string scalar_arguments_;
  std::string handovers_;
  std::string notes_;
  std::string facts_;
  int arrays_ = 0;
  int results_ = 0;
};

/// `text` in a form that cannot end the comment or the line that it is put in.
std::string in_comment(std::string text);

/// Defines `lw_sites`, which describes each check of `lowered`.
std::string site_table(const Function& lowered);

/// A header for C and C++ around `declarations`.
std::string header_file(const std::string& symbol, std::string_view build_command,
                        std::string_view declarations);

}  // namespace loopwright
