#include <fmt/core.h>

#include <algorithm>

#include "ir/calls/callee.h"
#include "ir/calls/link.h"
#include "ir/json.h"
#include "ir/json/json_field.h"
#include "ir/json/json_format.h"
#include "ir/operators.h"
#include "ir/text.h"
#include "ir/text/constant_text.h"
#include "ir/text/spelling.h"
#include "ir/text/text_symbols.h"
#include "ir/verify.h"

namespace loopwright {
namespace {

using Field = JsonField;

/// The value that a parser found for the field's string.
template <class Value>
Value known(const Field& field, const std::optional<Value>& parsed, std::string_view what) {
  if (!parsed) field.fail(fmt::format("\"{}\" is no {}", field.string(), what));
  return *parsed;
}

Type type_of(const Field& field) { return known(field, parse_type(field.string()), "type"); }
int small(const Field& field) { return static_cast<int>(field.integer(0, INT32_MAX)); }

Annotations annotations_of(const Field& field) {
  const std::optional<Field> given = field.find("annotations");
  return given ? given->annotations() : Annotations();
}

Scalar number(DType type, const Field& field) {
  const nlohmann::json& value = field.value();
  if (type == boolean) return Scalar::from_bool(field.flag());
  if (is_float(type)) {
    return Scalar::from_float(type, value.is_number()
                                        ? value.get<double>()
                                        : known(field, float_from_text(field.string()), "float"));
  }
  const bool negative = !value.is_number_unsigned() && field.integer() < 0;
  const auto bits = value.get<uint64_t>();
  const std::optional<Scalar> result = integer_literal(type, negative, negative ? 0 - bits : bits);
  if (!result) field.fail(fmt::format("the number does not fit in {}", to_string(type)));
  return *result;
}

/// What the functions of a document may name.
struct DocumentScope {
  std::unordered_map<std::string, Constant> constants;
  std::unordered_map<std::string, std::shared_ptr<const Callee>> callees;
};

class Reader {
 public:
  explicit Reader(const DocumentScope& document) : document_(document) {}

  Function function(const Field& field) {
    field.allow(
        {"name", "sizes", "params", "facts", "annotations", "root", "results", "constants"});
    Function out{.name = field["name"].string(), .annotations = annotations_of(field)};
    out.constants = list(field, "constants", &Reader::listed_constant);
    out.sizes = list(field, "sizes", &Reader::declare_var);
    const Field params = field["params"];
    // A shape may use a scalar that comes after it.
    for (const Field& param : params.items()) {
      out.params.emplace_back(param.find("shape") ? Var() : scalar(param, out.sizes));
    }
    for (size_t at = 0; const Field& param : params.items()) {
      if (!out.params[at++].scalar.defined()) out.params[at - 1] = declare_buffer(param);
    }
    out.facts = list(field, "facts", &Reader::expr);
    const Field root = field["root"];
    if (root["kind"].string() != "block") root.fail("the root must be a block");
    out.root = statement(root);
    for (const Stmt& stmt : out.body()) restore(stmt);
    out.results = list(field, "results", &Reader::buffer);
    return out;
  }

 private:
  /// The array `key`, which may be left out if it is empty.
  template <class Item>
  std::vector<Item> list(const Field& field, const char* key, Item (Reader::*read)(const Field&)) {
    std::vector<Item> items;
    if (const std::optional<Field> given = field.find(key)) {
      for (const Field& item : given->items()) items.push_back((this->*read)(item));
    }
    return items;
  }

  void bind(const Field& name, Symbol symbol) {
    if (symbols_.find(name.string()) != nullptr) name.fail(name.string() + " is already in scope");
    symbols_.bind(name.string(), std::move(symbol));
  }

  Constant listed_constant(const Field& field) {
    const auto found = document_.constants.find(field.string());
    if (found == document_.constants.end()) field.fail("there is no constant " + field.string());
    bind(field, {.buffer = found->second.buffer()});
    return found->second;
  }

  /// Puts a buffer of the root's body back in scope, for the results.
  void restore(const Stmt& stmt) {
    const Alloc* alloc = stmt.as<Alloc>();
    const View* view = stmt.as<View>();
    if (alloc == nullptr && view == nullptr) return;
    const Buffer& declared = alloc != nullptr ? alloc->buffer : view->buffer;
    symbols_.bind(declared.name(), {.buffer = declared});
  }

  Var scalar(const Field& field, const std::vector<Var>& sizes) {
    const auto named = [&](const Var& size) { return size.name() == field["name"].string(); };
    const auto size = std::find_if(sizes.begin(), sizes.end(), named);
    return size != sizes.end() ? *size : declare_var(field);
  }

  Var declare_var(const Field& field) {
    field.allow({"name", "type", "spelled"});
    const std::optional<Field> spelled = field.find("spelled");
    Var var(field["name"].string(), type_of(field["type"]),
            spelled && type_of(*spelled) == i64 ? i64 : i32);
    bind(field["name"], {.value = var});
    return var;
  }

  StrideAlignment stride_alignment(const Field& field) {
    return {small(field["axis"]), field["factor"].integer(), field["offset"].integer()};
  }

  Buffer declare_buffer(const Field& field) {
    field.allow({"name", "dtype", "shape", "scope", "strides", "alignment", "stride_alignments",
                 "swizzle"});
    const Field dtype = field["dtype"];
    BufferInfo info{field["name"].string(), known(dtype, parse_dtype(dtype.string()), "dtype"),
                    list(field, "shape", &Reader::expr)};
    if (const auto scope = field.find("scope")) info.scope = scope->string();
    info.strides = list(field, "strides", &Reader::expr);
    if (const auto alignment = field.find("alignment")) info.alignment = small(*alignment);
    info.stride_alignments = list(field, "stride_alignments", &Reader::stride_alignment);
    if (const auto swizzle = field.find("swizzle")) {
      info.swizzle = {small((*swizzle)["bits"]), small((*swizzle)["base"]),
                      small((*swizzle)["shift"])};
    }
    Buffer declared(std::move(info));
    bind(field["name"], {.buffer = declared});
    return declared;
  }

  Buffer buffer(const Field& field) {
    const Symbol* symbol = symbols_.find(field.string());
    if (symbol == nullptr || !symbol->buffer.defined())
      field.fail(field.string() + " is no buffer in scope");
    return symbol->buffer;
  }

  [[gnu::noinline]] Expr leaf(const Field& field) {
    if (field.value().is_boolean()) return bool_constant(field.flag());
    if (!field.value().is_string()) return field.integer();
    const Symbol* symbol = symbols_.find(field.string());
    if (symbol == nullptr || !symbol->value.defined())
      field.fail(field.string() + " is no variable in scope");
    return symbol->value;
  }

  Expr expr(const Field& field) {
    if (!field.value().is_object()) return leaf(field);
    const size_t mark = symbols_.open_scope();
    const std::optional<Field> bound = field.find("var");
    const Var var = bound ? declare_var(*bound) : Var();
    std::vector<Expr> operands = list(field, "args", &Reader::expr);
    symbols_.close_scope(mark);
    if (bound) operands.insert(operands.begin(), var);
    return operation(field, operands);
  }

  [[gnu::noinline]] Expr operation(const Field& field, std::span<const Expr> operands) try {
    const Field name = field["op"];
    switch (const Op op = known(name, parse_op(name.string()), "operator")) {
      case Op::constant: {
        const Type type = type_of(field["type"]);
        if (type.lanes != 1) field["type"].fail("a constant is a scalar: broadcast it");
        return Expr(number(type.dtype, field["value"]));
      }
      case Op::string:
        return make_string(field["value"].string());
      case Op::load:
      case Op::address:
        return make_access(op, buffer(field["buffer"]), operands);
      case Op::pointer:
        return make_access(op, buffer(field["buffer"]), operands,
                           static_cast<int>(field["access"].integer(0, 3)));
      case Op::stride:
        return make_access(op, buffer(field["buffer"]), operands, small(field["axis"]));
      case Op::cast:
      case Op::reinterpret:
      case Op::ramp:
      case Op::broadcast:
        return make_op(op, type_of(field["type"]), operands);
      case Op::call_extern:
      case Op::intrinsic:
        return make_call(op, type_of(field["type"]), field["name"].string(), operands);
      default:
        return make_op(op, operands);
    }
  } catch (const Error& error) {
    field.fail(error);
  }

  Range range(const Field& field) { return {expr(field["min"]), expr(field["extent"])}; }

  Region region(const Field& field) {
    return {buffer(field["buffer"]), list(field, "ranges", &Reader::range)};
  }

  Body body(const Field& field, const char* key) {
    const size_t mark = symbols_.open_scope();
    Body statements = list(field, key, &Reader::statement);
    symbols_.close_scope(mark);
    return statements;
  }

  Stmt statement(const Field& field) try {
    const Field name = field["kind"];
    const auto& kinds = json_format::kStatements;
    const auto* found = std::find(std::begin(kinds), std::end(kinds), name.string());
    if (found == std::end(kinds))
      name.fail(fmt::format("\"{}\" is no kind of statement", name.string()));
    const size_t mark = symbols_.open_scope();
    Stmt stmt = statement_of(static_cast<StmtKind>(found - std::begin(kinds)), field);
    const StmtKind kind = stmt.kind();
    if (kind != StmtKind::let && kind != StmtKind::alloc && kind != StmtKind::view)
      symbols_.close_scope(mark);
    return stmt;
  } catch (const Error& error) {
    field.fail(error);
  }

  Stmt statement_of(StmtKind kind, const Field& field) {
    switch (kind) {
      case StmtKind::loop:
        return loop(field);
      case StmtKind::block:
        return block(field);
      case StmtKind::branch:
        field.allow({"kind", "condition", "then", "else"});
        return If{expr(field["condition"]), body(field, "then"), body(field, "else")};
      case StmtKind::store:
        return store(field);
      case StmtKind::evaluate:
        return Evaluate{expr(field["value"])};
      case StmtKind::let:
        return Let{declare_var(field["var"]), expr(field["value"])};
      case StmtKind::alloc:
        return alloc(field);
      case StmtKind::free:
        return Free{buffer(field["buffer"])};
      case StmtKind::view:
        return view(field);
      case StmtKind::copy:
        return Copy{buffer(field["destination"]), buffer(field["source"])};
      case StmtKind::call:
        return call(field);
      default:
        field.allow({"kind", "name", "axes", "body"});
        return Launch{field["name"].string(), list(field, "axes", &Reader::launch_axis),
                      body(field, "body")};
    }
  }

  static Thread thread(const Field& field) {
    return known(field, parse_thread(field.string()), "thread axis");
  }

  For loop(const Field& field) {
    field.allow({"kind", "var", "min", "extent", "mode", "thread", "annotations", "body"});
    const Field mode = field["mode"];
    const std::optional<Field> axis = field.find("thread");
    return {declare_var(field["var"]),
            range(field),
            body(field, "body"),
            known(mode, parse_enum(mode.string(), LoopKind::thread_bound), "mode of a loop"),
            axis ? thread(*axis) : Thread::none,
            annotations_of(field)};
  }

  BlockIter iterator(const Field& field) {
    const Field axis = field["axis"];
    return {declare_var(field["var"]), range(field), expr(field["binding"]),
            known(axis, parse_enum(axis.string(), IterKind::opaque), "kind of axis")};
  }

  Block block(const Field& field) {
    field.allow({"kind", "name", "iters", "predicate", "reads", "writes", "trusted", "annotations",
                 "init", "body"});
    Block out{.name = field["name"].string(), .iters = list(field, "iters", &Reader::iterator)};
    if (const auto predicate = field.find("predicate")) out.predicate = expr(*predicate);
    if (field.find("reads")) out.reads = list(field, "reads", &Reader::region);
    if (field.find("writes")) out.writes = list(field, "writes", &Reader::region);
    if (const auto trusted = field.find("trusted")) out.trusted = trusted->flag();
    out.annotations = annotations_of(field);
    out.init = body(field, "init");
    out.body = body(field, "body");
    return out;
  }

  Store store(const Field& field) {
    field.allow({"kind", "buffer", "indices", "value", "mode", "round"});
    Store write{buffer(field["buffer"]), list(field, "indices", &Reader::expr),
                expr(field["value"])};
    if (const std::optional<Field> mode = field.find("mode"))
      write.mode = known(*mode, parse_enum(mode->string(), StoreMode::unique), "mode of a store");
    write.round = list(field, "round", &Reader::expr);
    return write;
  }

  Alloc alloc(const Field& field) {
    const Field storage = field["storage"];
    return {declare_buffer(field["buffer"]),
            known(storage, parse_enum(storage.string(), Storage::device), "kind of storage")};
  }

  View view(const Field& field) {
    field.allow({"kind", "buffer", "source", "window", "offset"});
    const std::optional<Field> offset = field.find("offset");
    return {declare_buffer(field["buffer"]), buffer(field["source"]),
            list(field, "window", &Reader::range), offset ? expr(*offset) : Expr()};
  }

  CallArgument argument(const Field& field) {
    const Symbol* symbol = field.value().is_string() ? symbols_.find(field.string()) : nullptr;
    if (symbol != nullptr && symbol->buffer.defined()) return symbol->buffer;
    return expr(field);
  }

  FunctionCall call(const Field& field) {
    field.allow({"kind", "function", "args"});
    const Field name = field["function"];
    const auto callee = document_.callees.find(name.string());
    if (callee == document_.callees.end()) name.fail("there is no function named " + name.string());
    return {callee->second, list(field, "args", &Reader::argument)};
  }

  LaunchAxis launch_axis(const Field& field) {
    return {thread(field["thread"]), declare_var(field["var"]), expr(field["extent"])};
  }

  const DocumentScope& document_;
  Symbols symbols_;
};

Constant constant_from_json(const Field& field, const Location& origin) try {
  field.allow({"name", "dtype", "shape", "data", "file"});
  const std::string& name = field["name"].string();
  const Field type = field["dtype"];
  const DType dtype = known(type, parse_dtype(type.string()), "dtype");
  const Field extents = field["shape"];
  Tensor::Shape shape;
  for (const Field& extent : extents.items()) shape.push_back(extent.integer(0));
  const std::optional<Field> data = field.find("data");
  if (const std::optional<Field> file = field.find("file")) {
    if (data) field.fail(R"(a constant has "data" or a "file", not both)");
    return read_constant_file(name, dtype, shape, file->string(), origin);
  }
  if (!data) return Constant::unbound(name, dtype, shape);
  const std::vector<Field> items = data->items();
  const Tensor elements = held_elements(name, dtype, shape, items.size());
  for (int64_t at = 0; const Field& item : items) elements.set(at++, number(dtype, item));
  return Constant::copy_of(name, elements);
} catch (const Error& error) {
  field.fail(error);
}

/// The names of the functions that the statements in `value` call.
void add_called_names(const nlohmann::json& value, int depth, std::vector<std::string>& names) {
  // Reading refuses what is nested deeper.
  if (!value.is_structured() || depth > 2 * kMaxStmtDepth + 2) return;
  if (value.is_array()) {
    for (const nlohmann::json& item : value) add_called_names(item, depth + 1, names);
    return;
  }
  if (const auto name = value.find("function"); name != value.end() && name->is_string())
    names.push_back(name->get<std::string>());
  for (const char* key : {"root", "body", "init", "then", "else"}) {
    if (const auto inner = value.find(key); inner != value.end())
      add_called_names(*inner, depth + 1, names);
  }
}

/// Reads each function after those that it calls.
Module read_functions(const std::vector<Field>& fields, DocumentScope& scope) {
  std::vector<CallNode> nodes;
  std::unordered_multimap<std::string, size_t> positions;
  for (const Field& field : fields) {
    positions.emplace(field["name"].string(), nodes.size());
    nodes.push_back({field["name"].string()});
  }
  std::vector<bool> is_called(fields.size());
  for (size_t at = 0; at < fields.size(); ++at) {
    std::vector<std::string> names;
    add_called_names(fields[at].value(), 0, names);
    for (const std::string& name : names) {
      const auto found = positions.find(name);
      if (found == positions.end()) continue;
      if (positions.count(name) > 1) fields[at].fail("two functions are named " + name);
      nodes[at].calls.push_back({found->second});
      is_called[found->second] = true;
    }
  }
  Module module{std::vector<Function>(fields.size())};
  for (const std::vector<size_t>& level : call_levels(nodes)) {
    for (const size_t at : level) {
      try {
        const Function& function = module.functions[at] = Reader(scope).function(fields[at]);
        verify(function);
        if (is_called[at]) scope.callees[function.name] = std::make_shared<const Callee>(function);
      } catch (const Error& error) {
        fields[at].fail(error);
      }
    }
  }
  return module;
}

Module read_document(const Field& document, const Location& origin) {
  const std::optional<Field> format = document.find("format");
  if (!format || format->string() != json_format::kName) {
    document.fail(
        fmt::format(R"(this JSON is no program: its "format" is not "{}")", json_format::kName));
  }
  if (const int64_t version = document["version"].integer(1); version > json_format::kVersion) {
    throw Error(ErrorCode::unsupported,
                fmt::format("the format's version is {}, and this library reads up to {}", version,
                            json_format::kVersion));
  }
  DocumentScope scope;
  if (const std::optional<Field> constants = document.find("constants")) {
    for (const Field& field : constants->items()) {
      const Constant constant = constant_from_json(field, origin);
      if (!scope.constants.emplace(constant.name(), constant).second)
        field.fail("two constants are named " + constant.name());
    }
  }
  const Field functions = document["functions"];
  Module module = read_functions(functions.items(), scope);
  if (module.functions.empty()) functions.fail("there is no function");
  return module;
}

}  // namespace

Module module_from_json(std::string_view json, std::string file) {
  const Location origin = Location::in(std::move(file));
  try {
    const nlohmann::json document = parse_json(json, origin);
    return read_document(Field(document), origin);
  } catch (Error& error) {
    error.at(origin);
    throw;
  }
}

Function function_from_json(std::string_view json, std::string file) {
  return find_function(module_from_json(json, std::move(file)));
}

}  // namespace loopwright
