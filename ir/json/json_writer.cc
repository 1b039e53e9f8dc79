#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "ir/json.h"
#include "ir/json/json_field.h"
#include "ir/json/json_format.h"
#include "ir/module.h"
#include "ir/nodes/loop_marks.h"
#include "ir/text/constant_text.h"
#include "ir/text/spelling.h"
#include "ir/text/text_names.h"

namespace loopwright {
namespace {

using Json = nlohmann::ordered_json;

/// An object with room for its members, since growing one copies those that it has.
Json object() {
  Json result = Json::object();
  result.get_ref<Json::object_t&>().reserve(12);
  return result;
}

template <class Items, class Write>
Json array(const Items& items, Write write) {
  Json result = Json::array();
  for (const auto& item : items) result.push_back(write(item));
  return result;
}

Json attribute(const Attribute& value);

Json dict(const Attribute& value) {
  const std::vector<std::string>& keys = value.keys();
  const bool plain =
      std::adjacent_find(keys.begin(), keys.end(), std::greater_equal()) == keys.end() &&
      (keys.size() != 1 || !keys[0].starts_with('$'));
  Json result = plain ? Json::object() : Json::array();
  for (size_t at = 0; at < keys.size(); ++at) {
    if (plain) {
      result[keys[at]] = attribute(value.items()[at]);
    } else {
      result.push_back(Json::array({keys[at], attribute(value.items()[at])}));
    }
  }
  return plain ? result : Json{{json_format::kDictKey, std::move(result)}};
}

Json attribute(const Attribute& value) {
  switch (value.kind()) {
    case Attribute::Kind::none:
      return nullptr;
    case Attribute::Kind::flag:
      return value.as_int() != 0;
    case Attribute::Kind::integer:
      return value.as_int();
    case Attribute::Kind::real:
      if (std::isfinite(value.as_float())) return value.as_float();
      return {{json_format::kFloatKey, float_to_text(Scalar::from_float(f64, value.as_float()))}};
    case Attribute::Kind::string:
      return value.as_string();
    case Attribute::Kind::list:
      return array(value.items(), attribute);
    default:
      return dict(value);
  }
}

void annotate(Json& out, const Annotations& annotations) {
  for (const auto& [key, value] : annotations) out["annotations"][key] = attribute(value);
}

Json number(const Scalar& value) {
  if (value.dtype() == boolean) return value.as_bool();
  if (!is_float(value.dtype()))
    return is_signed(value.dtype()) ? Json(value.as_int()) : Json(value.as_uint());
  const std::string text = float_to_text(value);
  return std::isfinite(value.as_float()) ? Json(float_from_text(text).value_or(0)) : Json(text);
}

class Writer {
 public:
  Json function(const Function& function, const ConstantNames& constants) {
    Json out = object();
    out["name"] = function.name;
    for (const Constant& constant : function.constants)
      out["constants"].push_back(names_.declare(constant.buffer(), constants.of(constant)));
    std::unordered_map<Expr, std::string> scalars;
    for (const Param& param : function.params) {
      if (param.scalar.defined()) scalars[param.scalar] = names_.declare(param.scalar);
    }
    out["sizes"] = array(function.sizes, [&](const Var& size) {
      if (!scalars.contains(size)) names_.declare(size);
      return variable(size);
    });
    out["params"] = array(function.params, [&](const Param& param) {
      return param.buffer.defined() ? declare(param.buffer) : variable(param.scalar);
    });
    out["facts"] = exprs(function.facts);
    annotate(out, function.annotations);
    out["root"] = statement(function.root);
    out["results"] =
        array(function.results, [&](const Buffer& result) { return names_.of(result); });
    return out;
  }

 private:
  Json exprs(std::span<const Expr> list) {
    return array(list, [&](const Expr& item) { return expr(item); });
  }

  Json expr(const Expr& node) {
    const Op op = node.op();
    if (op == Op::var) return names_.of(node);
    if (op == Op::constant && (node.dtype() == DType::index || node.dtype() == boolean)) {
      return number(node.value());
    }
    Json out = Json::object();
    out.get_ref<Json::object_t&>().reserve(5);
    out["op"] = op_info(op).name;
    if (op == Op::let) {
      let(node, out);
    } else {
      payload(node, out);
      if (op_info(op).arity != 0) out["args"] = exprs(node.operands());
    }
    return out;
  }

  [[gnu::noinline]] void let(const Expr& node, Json& out) {
    const size_t mark = names_.open_scope();
    out["var"] = declare(Var::from(node.operand(0)));
    // The value may bind the same variable again, which renames it.
    Json inner = expr(node.operand(2));
    out["args"] = Json::array({expr(node.operand(1)), std::move(inner)});
    names_.close_scope(mark);
  }

  [[gnu::noinline]] void payload(const Expr& node, Json& out) {
    const Op op = node.op();
    const bool call = op == Op::call_extern || op == Op::intrinsic;
    if (call) out["name"] = node.name();
    if (call || op == Op::constant || op == Op::cast || op == Op::reinterpret || op == Op::ramp ||
        op == Op::broadcast) {
      out["type"] = to_string(node.type());
    }
    if (op == Op::constant) out["value"] = number(node.value());
    if (op == Op::string) out["value"] = node.name();
    if (node.buffer().defined()) out["buffer"] = names_.of(node.buffer());
    if (op == Op::pointer) out["access"] = node.value().as_int();
    if (op == Op::stride) out["axis"] = node.value().as_int();
  }

  Json variable(const Var& var) const {
    Json out = {{"name", names_.of(var)}, {"type", to_string(var.type())}};
    if (var.dtype() == DType::index && var.spelled() == i64) out["spelled"] = to_string(i64);
    return out;
  }

  Json declare(const Var& var) {
    names_.declare(var);
    return variable(var);
  }

  Json declare(const Buffer& buffer) {
    const BufferInfo& info = buffer.info();
    Json out = {{"name", names_.declare(buffer)},
                {"dtype", to_string(info.dtype)},
                {"shape", exprs(info.shape)},
                {"scope", info.scope.name()}};
    if (!info.strides.empty()) out["strides"] = exprs(info.strides);
    if (info.alignment != 0) out["alignment"] = info.alignment;
    for (const auto& [axis, factor, offset] : info.stride_alignments) {
      out["stride_alignments"].push_back({{"axis", axis}, {"factor", factor}, {"offset", offset}});
    }
    if (const Swizzle& swizzle = info.swizzle; swizzle != Swizzle()) {
      out["swizzle"] = {{"bits", swizzle.bits}, {"base", swizzle.base}, {"shift", swizzle.shift}};
    }
    return out;
  }

  Json ranges(const std::vector<Range>& list) {
    return array(list, [&](const Range& range) {
      return Json{{"min", expr(range.min)}, {"extent", expr(range.extent)}};
    });
  }

  Json regions(const std::vector<Region>& list) {
    return array(list, [&](const Region& region) {
      return Json{{"buffer", names_.of(region.buffer)}, {"ranges", ranges(region.ranges)}};
    });
  }

  Json body(const Body& list) {
    const size_t mark = names_.open_scope();
    Json out = array(list, [&](const Stmt& stmt) { return statement(stmt); });
    names_.close_scope(mark);
    return out;
  }

  Json statement(const Stmt& stmt) {
    Json out = object();
    out["kind"] = json_format::kStatements[static_cast<int>(stmt.kind())];
    const size_t mark = names_.open_scope();
    write_any<For, Block, If, Store, Evaluate, Let, Alloc, Free, View, Copy, Launch, FunctionCall>(
        stmt, out);
    if (out.contains("body")) names_.close_scope(mark);
    return out;
  }

  template <class... Kinds>
  void write_any(const Stmt& stmt, Json& out) {
    ((stmt.kind() == Kinds::kKind ? write(*stmt.as<Kinds>(), out) : void()), ...);
  }

  void write(const For& loop, Json& out) {
    out["var"] = declare(loop.var);
    out["min"] = expr(loop.range.min);
    out["extent"] = expr(loop.range.extent);
    out["mode"] = to_string(loop.kind);
    if (loop.thread != Thread::none) out["thread"] = to_string(loop.thread);
    annotate(out, spelled_annotations(loop));
    out["body"] = body(loop.body);
  }

  void write(const Block& block, Json& out) {
    out["name"] = block.name;
    out["iters"] = array(block.iters, [&](const BlockIter& iter) {
      return Json{{"var", declare(iter.var)},
                  {"axis", to_string(iter.kind)},
                  {"min", expr(iter.domain.min)},
                  {"extent", expr(iter.domain.extent)},
                  {"binding", expr(iter.binding)}};
    });
    if (!block.predicate.is_constant(1)) out["predicate"] = expr(block.predicate);
    if (block.reads) out["reads"] = regions(*block.reads);
    if (block.writes) out["writes"] = regions(*block.writes);
    if (block.trusted) out["trusted"] = true;
    annotate(out, block.annotations);
    if (!block.init.empty()) out["init"] = body(block.init);
    out["body"] = body(block.body);
  }

  void write(const If& branch, Json& out) {
    out["condition"] = expr(branch.condition);
    out["then"] = body(branch.then_body);
    if (!branch.else_body.empty()) out["else"] = body(branch.else_body);
  }

  void write(const Store& store, Json& out) {
    out["buffer"] = names_.of(store.buffer);
    out["indices"] = exprs(store.indices);
    out["value"] = expr(store.value);
    if (store.mode != StoreMode::plain) out["mode"] = to_string(store.mode);
    if (!store.round.empty()) out["round"] = exprs(store.round);
  }

  void write(const Evaluate& evaluate, Json& out) { out["value"] = expr(evaluate.value); }

  void write(const Let& let, Json& out) {
    out["var"] = declare(let.var);
    out["value"] = expr(let.value);
  }

  void write(const Alloc& alloc, Json& out) {
    out["buffer"] = declare(alloc.buffer);
    out["storage"] = to_string(alloc.storage);
  }

  void write(const Free& free, Json& out) { out["buffer"] = names_.of(free.buffer); }

  void write(const View& view, Json& out) {
    out["buffer"] = declare(view.buffer);
    out["source"] = names_.of(view.source);
    if (view.offset.defined()) {
      out["offset"] = expr(view.offset);
    } else {
      out["window"] = ranges(view.window);
    }
  }

  void write(const Copy& copy, Json& out) {
    out["destination"] = names_.of(copy.destination);
    out["source"] = names_.of(copy.source);
  }

  void write(const Launch& launch, Json& out) {
    out["name"] = launch.name;
    out["axes"] = array(launch.axes, [&](const LaunchAxis& axis) {
      return Json{{"thread", to_string(axis.thread)},
                  {"var", declare(axis.var)},
                  {"extent", expr(axis.extent)}};
    });
    out["body"] = body(launch.body);
  }

  void write(const FunctionCall& call, Json& out) {
    out["function"] = call.function().name;
    out["args"] = array(call.arguments, [&](const CallArgument& argument) {
      return argument.buffer.defined() ? Json(names_.of(argument.buffer)) : expr(argument.scalar);
    });
  }

  TextNames names_{TextNames::Style::verbatim};
};

/// Whether the value is one of the levels that hold statements.
bool is_tall(const Json& value) {
  if (value.is_array())
    return !value.empty() && value.front().is_object() && !value.front().contains("op");
  return value.contains("kind") || value.contains("root") || value.contains("functions");
}

/// Indents the structure of the program, and keeps each expression and declaration on one line.
void lay_out(const Json& value, size_t indent, std::string& out) {
  if (!is_tall(value)) {
    out += value.dump(-1, ' ', false, Json::error_handler_t::replace);
    return;
  }
  out += value.is_array() ? '[' : '{';
  for (auto member = value.begin(); member != value.end(); ++member) {
    out.append(member == value.begin() ? "\n" : ",\n").append(indent + 2, ' ');
    if (value.is_object()) {
      lay_out(member.key(), 0, out);
      out += ": ";
    }
    lay_out(*member, indent + 2, out);
  }
  out.append("\n").append(indent, ' ').append(value.is_array() ? "]" : "}");
}

Json constant_to_json(const Constant& constant, const std::string& name,
                      const std::string& folder) {
  Json out = {
      {"name", name}, {"dtype", to_string(constant.buffer().dtype())}, {"shape", constant.shape()}};
  if (constant.kind() == Constant::Kind::file) out["file"] = file_from(constant, folder);
  if (constant.kind() != Constant::Kind::held) return out;
  Json& data = out["data"] = Json::array();
  for (int64_t at = 0; at < constant.data().size(); ++at)
    data.push_back(number(constant.data().get(at)));
  return out;
}

}  // namespace

std::string json_format::document(const Module& module, const std::string& folder) {
  const ConstantNames names(module, TextNames::Style::verbatim);
  Json out = object();
  out["format"] = kName;
  out["version"] = kVersion;
  for (const Constant& constant : names.constants())
    out["constants"].push_back(constant_to_json(constant, names.of(constant), folder));
  out["functions"] = array(module.functions, [&](const Function& function) {
    return Writer().function(function, names);
  });
  std::string text;
  lay_out(out, 0, text);
  return text += '\n';
}

Json attribute_to_json(const Attribute& value) { return attribute(value); }

std::string to_json(const Function& function) { return to_json(Module{{function}}); }
std::string to_json(const Module& module) { return json_format::document(link(module), ""); }

}  // namespace loopwright
