// Keeps docs/primitives.md true. Its blocks of code are programs, or steps that apply to the last
// program. The block after some steps is the function that they make, or only its body.

#include <fmt/core.h>

#include "loopwright/runtime/internal/file.h"
#include "loopwright/schedule/internal/table.h"
#include "schedule/harness.h"

namespace loopwright {
namespace {

std::vector<std::string> code_blocks(const std::string& page) {
  const std::string opening = "```python\n";
  std::vector<std::string> blocks;
  for (size_t at = page.find(opening); at != std::string::npos; at = page.find(opening, at)) {
    at += opening.size();
    blocks.push_back(page.substr(at, page.find("```", at) - at));
  }
  return blocks;
}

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

void check_example(const Module& module, const std::string& steps, const std::string& after) {
  SCOPED_TRACE(steps);
  Schedule schedule(module);
  schedule.apply_text(steps);
  EXPECT_EQ(after,
            after.starts_with("@") ? to_text(schedule.function()) : body_text(schedule.function()));
}

TEST(Reference, EachExampleIsTrue) {
  const std::vector<std::string> blocks = code_blocks(read_file("docs/primitives.md"));
  Module module;
  int examples = 0;
  for (size_t at = 0; at < blocks.size(); ++at) {
    if (blocks[at].starts_with("@")) {
      module = parse_module(blocks[at]);
    } else {
      check_example(module, blocks[at], blocks.at(at + 1));
      ++at;
      ++examples;
    }
  }
  EXPECT_GT(examples, 20);
}

TEST(Reference, GivesTheArgumentsOfEveryPrimitive) {
  const std::string page = read_file("docs/primitives.md");
  for (const Primitive& primitive : all_primitives()) {
    EXPECT_NE(page.find(fmt::format("`{}(", primitive.name)), std::string::npos) << primitive.name;
  }
}

}  // namespace
}  // namespace loopwright
