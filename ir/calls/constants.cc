// The part of module.h that deals with constants.

#include <fmt/core.h>

#include <filesystem>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "ir/analysis/reshape.h"
#include "ir/calls/callee.h"
#include "ir/json/json_format.h"
#include "ir/module.h"
#include "ir/text/constant_text.h"
#include "ir/traverse.h"
#include "runtime/npy.h"
#include "runtime/os/file.h"

namespace loopwright {
namespace {

class ConstantMapper {
 public:
  explicit ConstantMapper(Callback<Constant(const Constant&)> replace) : replace_(replace) {}

  Function map(Function function) {
    std::unordered_map<Buffer, Buffer> buffers;
    for (Constant& constant : function.constants) {
      const Buffer old = constant.buffer();
      constant = map(constant);
      if (constant.buffer() != old) buffers[old] = constant.buffer();
    }
    if (!buffers.empty()) {
      function.root = map_buffers(function.root, [&](const Buffer& buffer) {
        const auto found = buffers.find(buffer);
        return found == buffers.end() ? buffer : found->second;
      });
    }
    function.root = map(function.root);
    return function;
  }

 private:
  Constant map(const Constant& old) {
    if (const auto known = constants_.find(old.buffer()); known != constants_.end())
      return known->second;
    const Constant made = replace_(old);
    const auto type_of = [](const Constant& constant) {
      return fmt::format("{}{}", to_string(constant.buffer().dtype()),
                         shape_text(constant.buffer().shape()));
    };
    if (type_of(made) != type_of(old)) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("the constant {} is {}, and is given {}", old.name(), type_of(old),
                              type_of(made)));
    }
    return constants_.emplace(old.buffer(), made).first->second;
  }

  Stmt map(const Stmt& stmt) {
    if (!stmt.contains(StmtKind::call)) return stmt;
    if (const FunctionCall* call = stmt.as<FunctionCall>()) {
      std::shared_ptr<const Callee>& callee = callees_[call->callee];
      if (!callee) callee = std::make_shared<const Callee>(map(call->function()));
      return stmt.with(FunctionCall{callee, call->arguments});
    }
    return map_bodies(stmt, [&](Body body) {
      for (Stmt& child : body) child = map(child);
      return body;
    });
  }

  Callback<Constant(const Constant&)> replace_;
  std::unordered_map<Buffer, Constant> constants_;
  std::unordered_map<std::shared_ptr<const Callee>, std::shared_ptr<const Callee>> callees_;
};

}  // namespace

std::vector<Constant> constants_of(const Module& module) {
  std::vector<Constant> constants;
  std::unordered_set<Buffer> seen;
  for (const Function& function : link(module).functions) {
    for (const Constant& constant : function.constants) {
      if (seen.insert(constant.buffer()).second) constants.push_back(constant);
    }
  }
  return constants;
}

Module map_constants(const Module& module, Callback<Constant(const Constant&)> replace) {
  Module linked = link(module);
  ConstantMapper mapper(replace);
  for (Function& function : linked.functions) function = mapper.map(std::move(function));
  return link(std::move(linked));
}

Module with_constants(const Module& module, const std::map<std::string, Tensor>& tensors) {
  std::set<std::string> names;
  Module bound = map_constants(module, [&](const Constant& constant) {
    names.insert(constant.name());
    const auto given = tensors.find(constant.name());
    return given == tensors.end() ? constant : Constant::over(constant.name(), given->second);
  });
  for (const auto& [name, tensor] : tensors) {
    if (!names.contains(name))
      throw Error(ErrorCode::invalid_argument, "there is no constant named " + name);
  }
  return bound;
}

void save_module(const std::string& path, const Module& module) {
  const Module linked = link(module);
  const std::filesystem::path program = path;
  const ConstantNames names(linked, TextNames::Style::python);
  const Module stored = map_constants(linked, [&](const Constant& constant) {
    if (constant.kind() != Constant::Kind::memory || !constant.is_bound()) return constant;
    const std::string file =
        std::filesystem::path(program).replace_extension(names.of(constant) + ".npy");
    save_npy(file, constant.data());
    return Constant::from_file(constant.name(), file);
  });
  std::error_code error;
  const std::string folder =
      std::filesystem::canonical(std::filesystem::absolute(program, error).parent_path(), error);
  write_file(path, program.extension() == ".json" ? json_format::document(stored, folder)
                                                  : module_text(stored, folder));
}

}  // namespace loopwright
