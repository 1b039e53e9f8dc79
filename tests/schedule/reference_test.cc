// Keeps docs/reference/primitives.md true.

#include <fmt/core.h>

#include "runtime/os/file.h"
#include "schedule/harness.h"
#include "schedule/primitive.h"
#include "support/examples.h"

namespace loopwright {
namespace {

std::string body_text(const Function& function) {
  const std::string text = to_text(function);
  const std::string indent = "\n    ";
  std::string body;
  for (size_t at = text.find(indent); at != std::string::npos; at = text.find(indent, at)) {
    at += indent.size();
    body += text.substr(at, text.find('\n', at) - at) + "\n";
  }
  return body;
}

TEST(Reference, EachExampleIsTrue) {
  const std::vector<PrimitiveExample> examples = primitive_examples();
  for (const auto& [program, steps, after] : examples) {
    SCOPED_TRACE(steps);
    Schedule schedule(parse_module(program));
    schedule.apply_text(steps);
    const Function& function = schedule.function();
    EXPECT_EQ(after, after.starts_with("@") ? to_text(function) : body_text(function));
  }
  EXPECT_GT(examples.size(), 20);
}

TEST(Reference, GivesTheArgumentsOfEveryPrimitive) {
  const std::string page = read_file("docs/reference/primitives.md");
  for (const Primitive* primitive : all_primitives()) {
    if (!primitive->built_in) continue;
    std::string signature = "`" + primitive->name + "(";
    for (const Parameter& parameter : primitive->parameters) {
      signature += fmt::format("{}{}{}", signature.back() == '(' ? "" : ", ",
                               parameter.variadic ? "*" : "", parameter.name);
      if (parameter.fallback) signature += "=" + parameter.fallback->describe();
    }
    EXPECT_NE(page.find(signature + ")`"), std::string::npos) << signature;
  }
}

}  // namespace
}  // namespace loopwright
