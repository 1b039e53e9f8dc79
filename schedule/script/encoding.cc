#include "schedule/script/encoding.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "ir/text.h"
#include "ir/traverse.h"

namespace loopwright {
namespace {

bool has_name(const std::vector<Var>& vars, const std::string& name) {
  return std::any_of(vars.begin(), vars.end(), [&](const Var& var) { return var.name() == name; });
}

}  // namespace

Attribute tagged(std::string_view tag, std::string text) {
  return Attribute::dict({std::string(tag)}, {Attribute(std::move(text))});
}

const std::string* tagged_text(const Attribute& data, std::string_view tag) {
  const bool fits = data.kind() == Attribute::Kind::dict && data.keys().size() == 1 &&
                    data.keys()[0] == tag && data.items()[0].kind() == Attribute::Kind::string;
  return fits ? &data.items()[0].as_string() : nullptr;
}

std::vector<Var> outer_variables(const Function& function) {
  std::vector<Var> vars = function.sizes;
  for (const Param& param : function.params) {
    if (param.scalar.defined() && !has_name(vars, param.name())) vars.push_back(param.scalar);
  }
  return vars;
}

std::string lambda_text(const IndexMap& map, const Function& function) {
  // The inputs get names that surely are identifiers, and hide no size.
  const std::vector<Var> outer = outer_variables(function);
  std::vector<Expr> inputs;
  std::string text = "lambda";
  for (const Var& input : map.inputs()) {
    std::string name = "i" + std::to_string(inputs.size());
    while (has_name(outer, name)) name += "_";
    text += (inputs.empty() ? " " : ", ") + name;
    inputs.push_back(input.fresh(name));
  }
  const std::vector<Expr> outputs = map.apply(inputs);
  const auto append = [](std::string* out, const Expr& output) { *out += to_string(output); };
  return text + ": (" + absl::StrJoin(outputs, ", ", append) + (outputs.size() == 1 ? ",)" : ")");
}

}  // namespace loopwright
