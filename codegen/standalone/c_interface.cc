#include "codegen/standalone/c_interface.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>

#include "codegen/c/c_emitter.h"
#include "codegen/source/emitter.h"
#include "ir/analysis/written.h"
#include "ir/instructions/bounds_check.h"
#include "ir/text.h"

namespace loopwright {
namespace {

std::string describe_array(const Buffer& buffer, const std::vector<Expr>& strides) {
  const auto listed = [](const std::vector<Expr>& exprs) {
    return absl::StrJoin(exprs, ", ",
                         [](std::string* text, const Expr& expr) { *text += to_string(expr); });
  };
  std::string text = fmt::format("{}[{}]", to_string(buffer.dtype()), listed(buffer.shape()));
  if (!strides.empty()) text += fmt::format(" with strides [{}]", listed(strides));
  if (buffer.info().alignment > 0)
    text += fmt::format(", aligned to {} bytes", buffer.info().alignment);
  return in_comment(text);
}

/// Names sets apart what looks like a macro, but not with a prefix of one letter, as in
/// F_SPM_BYTES.
bool may_be_arena_macro(std::string_view name) {
  return std::ranges::none_of(name, absl::ascii_islower) &&
         (name.ends_with("_BYTES") || name.ends_with("_ALIGNMENT") || name.ends_with("_SECTION"));
}

std::string parameter_list(const std::vector<std::string>& params) {
  return params.empty() ? "void" : absl::StrJoin(params, ", ");
}

}  // namespace

CInterface::CInterface(const ExportJob& job, const Function& lowered, std::string_view constant) {
  const Function& function = job.safe;
  names_.reserve(job.symbol);
  names_.reserve("LOOPWRIGHT_EXPORT_" + job.symbol);
  const std::unordered_set<Buffer> written = written_owners(function.root, Views(function.root));
  const std::vector<Param> params = entry_params(function);
  for (const Param& param : std::span(params).first(function.params.size()))
    add_param(param, param.buffer.defined() && written.contains(param.buffer));
  for (size_t at = 0; at < lowered.constants.size(); ++at)
    add_array(fmt::format(fmt::runtime(constant), at));
  for (const Param& size : std::span(params).subspan(function.params.size()))
    add_param(size, false);
  const Views views(lowered.root);
  for (const Buffer& result : lowered.results) add_result(result, views.storage_strides(result));
  for (const Expr& fact : function.facts)
    facts_ += fmt::format(" * Needs {}.\n", in_comment(to_string(fact)));
}

std::string CInterface::add(std::string_view type, std::string_view hint, std::string_view note) {
  std::string name = names_.fresh(hint);
  if (may_be_arena_macro(name)) name = names_.fresh(hint);
  params_.push_back(fmt::format("{} {}", type, name));
  if (!note.empty()) notes_ += fmt::format(" * {}: {}.\n", name, note);
  return name;
}

std::string CInterface::prototype(std::string_view name) const {
  return fmt::format("int {}({})", name, parameter_list(params_));
}

std::string CInterface::packing() const { return packing_of(arguments_); }
std::string CInterface::scalar_params() const { return parameter_list(scalar_params_); }
std::string CInterface::scalar_packing() const { return packing_of(scalar_arguments_); }

std::string CInterface::packing_of(const std::string& addresses) const {
  return fmt::format("  void* lw_args[] = {{{}0}};\n  void* lw_results[{}] = {{0}};\n", addresses,
                     2 * results_ + 1);
}

void CInterface::add_array(const std::string& address) {
  arguments_ += fmt::format("(void*){}, ", address);
  scalar_arguments_ += fmt::format("lw_nowhere({}), ", arrays_++);
}

void CInterface::add_param(const Param& param, bool is_written) {
  if (param.buffer.defined()) {
    return add_array(
        add(fmt::format("{}{}*", is_written ? "" : "const ", c_type(param.buffer.dtype())),
            param.name(), describe_array(param.buffer, param.buffer.info().strides)));
  }
  const std::string address = "&" + add(c_type(param.scalar.dtype()), param.name(), "") + ", ";
  arguments_ += address;
  scalar_arguments_ += address;
  scalar_params_.push_back(params_.back());
}

void CInterface::add_result(const Buffer& result, const std::vector<Expr>& strides) {
  const std::string type = c_type(result.dtype());
  const std::string name = add(type + "**", result.name(),
                               "gets the address of the result " + describe_array(result, strides));
  handovers_ += fmt::format("  *{} = ({}*)lw_results[{}];\n", name, type, 2 * results_++ + 1);
}

std::string in_comment(std::string text) {
  for (size_t i = 0; i < text.size(); ++i) {
    const bool joins =
        i > 0 && ((text[i] == '/' && text[i - 1] == '*') || (text[i] == '*' && text[i - 1] == '/'));
    if (joins || text[i] == '\\' || text[i] == '?' || static_cast<unsigned char>(text[i]) < ' ')
      text[i] = '_';
  }
  return text;
}

std::string site_table(const Function& lowered) {
  std::string sites;
  for (const CheckSite& site : check_sites(lowered.root)) {
    const std::string place = site.location.known() ? to_string(site.location) + ": " : "";
    sites += c_string(place + site.what).text + ",\n    ";
  }
  return fmt::format("static const char* const lw_sites[] = {{{}0}};\n", sites);
}

std::string header_file(const std::string& symbol, std::string_view build_command,
                        std::string_view declarations) {
  return fmt::format(R"(/* Generated by Loopwright. To build: {0} */
#ifndef LOOPWRIGHT_EXPORT_{1}
#define LOOPWRIGHT_EXPORT_{1}

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

{2}
#ifdef __cplusplus
}}
#endif

#endif
)",
                     build_command, symbol, declarations);
}

}  // namespace loopwright
