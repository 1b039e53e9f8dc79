#pragma once

#include <string>

#include "ir/function.h"
#include "ir/python/python_ast.h"
#include "schedule/index_map.h"

// How a trace, which is plain data, holds references and index maps.

namespace loopwright {

inline constexpr std::string_view kResultTag = "@result";
inline constexpr std::string_view kLambdaTag = "@lambda";

/// The dict `{tag: text}`.
Attribute tagged(std::string_view tag, std::string text);
/// The text of such a dict; null for anything else.
const std::string* tagged_text(const Attribute& data, std::string_view tag);

/// As "lambda i, j: (j // 4, i, j % 4)".
std::string lambda_text(const IndexMap& map, const Function& function);
/// The inverse. Other names are constants, or the function's sizes and scalar parameters.
IndexMap read_lambda(const python::Node& lambda, const Function& function,
                     const std::map<std::string, int64_t>& constants = {});

/// The variables that an index map may use beside its inputs.
std::vector<Var> outer_variables(const Function& function);

}  // namespace loopwright
