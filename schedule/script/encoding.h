#pragma once

#include <string>

#include "ir/function.h"
#include "ir/python/python_ast.h"
#include "schedule/index_map.h"
#include "schedule/script/lambda.h"

// How a trace, which is plain data, holds references and index maps.

namespace loopwright {

inline constexpr std::string_view kResultTag = "@result";
inline constexpr std::string_view kLambdaTag = "@lambda";

/// The dict `{tag: text}`.
Attribute tagged(std::string_view tag, std::string text);
/// The text of such a dict; null for anything else.
const std::string* tagged_text(const Attribute& data, std::string_view tag);

/// As "lambda i, j: (j // 4, i, j % 4)", which read_lambda() reads back.
std::string lambda_text(const IndexMap& map, const Function& function);

/// The variables that an index map may use beside its inputs.
std::vector<Var> outer_variables(const Function& function);

}  // namespace loopwright
