#include "import/read.h"

#include <algorithm>
#include <array>

#include "import/mlir/importer.h"
#include "import/mlir/opt.h"
#include "ir/json.h"
#include "ir/json/json_format.h"
#include "ir/text.h"
#include "runtime/os/file.h"

namespace loopwright {
namespace {

/// A model's weights are in the text.
constexpr size_t kMaxMlirBytes = size_t{1} << 30;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

/// Its first line that is no comment and no alias, from its first letter.
std::string_view first_statement(std::string_view text) {
  for (size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    at = std::min(text.find_first_not_of(" \t\r\n", at), text.size());
    end = std::min(text.find('\n', at), text.size());
    const std::string_view line = text.substr(at, end - at);
    if (!line.starts_with("//") && !line.starts_with('#') && !line.starts_with('!')) return line;
  }
  return {};
}

bool is_generic_form(std::string_view line) {
  return line.starts_with("\"builtin.module\"") || line.starts_with("\"func.func\"");
}

bool is_mlir(std::string_view text, const std::string& file) {
  const std::string_view line = first_statement(text);
  const auto starts = [&](std::string_view word) { return line.starts_with(word); };
  return file.ends_with(".mlir") || is_generic_form(line) ||
         std::ranges::any_of(std::array{"module {", "module{", "module @", "module attributes",
                                        "builtin.module", "func.func ", "memref.global "},
                             starts);
}

std::string_view without_mark(std::string_view text) {
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

}  // namespace

Module module_from_mlir(std::string_view text, const std::string& file) {
  if (text.size() > kMaxMlirBytes)
    throw Error(ErrorCode::limit, "the module is larger than 1 GiB").at(Location::in(file));
  text = without_mark(text);
  if (is_generic_form(first_statement(text))) {
    const mlir::Source source(std::string(text), file);
    if (!source.has_named_linalg()) return mlir::import_source(source);
  }
  mlir::GenericForm generic = mlir::generic_form(text, file);
  return mlir::import_source(mlir::Source(std::move(generic.text), file, generic.stand_in, text));
}

Module read_module(std::string_view text, const std::string& file) {
  if (is_mlir(without_mark(text), file)) return module_from_mlir(text, file);
  return json_format::is_json(text) ? module_from_json(text, file) : parse_module(text, file);
}

Module read_module_file(const std::string& path) {
  const size_t limit = path.ends_with(".mlir") ? kMaxMlirBytes : kMaxProgramBytes;
  return read_module(read_file(path, limit), path == "-" ? "<stdin>" : path);
}

}  // namespace loopwright
