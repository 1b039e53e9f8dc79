// Outlines parallel loops.

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>

#include "codegen/c/c_function_emitter.h"

namespace loopwright {

std::vector<Param> CEmitter::captures(const Stmt& stmt) {
  std::unordered_set<Buffer> inside;
  std::vector<Buffer> buffers = used_buffers(stmt);
  walk(stmt, [&](const Stmt& child) {
    if (const auto* alloc = child.as<Alloc>()) inside.insert(alloc->buffer);
    const auto* alias = child.as<View>();
    if (alias == nullptr) return;
    inside.insert(alias->buffer);
    buffers.insert(buffers.end(), {alias->source, views().owner(alias->source)});
  });
  std::vector<Var> vars = free_vars(stmt);
  std::vector<Param> found;
  std::unordered_set<std::string> seen;
  for (const Buffer& buffer : buffers) {
    if (!inside.contains(buffer) && seen.insert(name_of(buffer)).second) found.emplace_back(buffer);
  }
  // Shapes and strides may mention any size or scalar parameter.
  vars.insert(vars.end(), scalars_.begin(), scalars_.end());
  for (const Var& var : vars) {
    for (const Var& piece : pieces_of(var)) {
      if (seen.insert(name_of(piece)).second) found.emplace_back(piece);
    }
  }
  return found;
}

CEmitter::Outlined CEmitter::outlined(const Stmt& stmt, Callback<void()> emit) {
  std::vector<Param> params = captures(stmt);
  is_outlining_ = true;
  sites_.open();
  std::string text = capture(emit);
  is_outlining_ = false;

  // Equal nests take the same parameters in the same order, whichever sizes they use.
  const std::unordered_map<std::string_view, size_t> used = identifiers_of(text);
  std::erase_if(params, [&](const Param& param) {
    return !used.contains(param.buffer.defined() ? name_of(param.buffer) : name_of(param.scalar));
  });
  std::ranges::stable_sort(params, {}, [&](const Param& param) {
    return param.buffer.defined() ? 0 : used.at(name_of(param.scalar)) + 1;
  });
  return {interface_of(params, stmt), std::move(text), sites_.close()};
}

void CEmitter::parallel_loop(For loop) {
  std::vector<Buffer> scratch;
  std::erase_if(loop.body, [&](const Stmt& stmt) {
    const auto* alloc = stmt.as<Alloc>();
    if (alloc != nullptr && alloc->storage == Storage::host) scratch.push_back(alloc->buffer);
    const Buffer buffer = alloc != nullptr             ? alloc->buffer
                          : stmt.as<Free>() != nullptr ? stmt.as<Free>()->buffer
                                                       : Buffer();
    return std::find(scratch.begin(), scratch.end(), buffer) != scratch.end();
  });
  open("");
  names().open();
  if (!loop.range.min.is_pure()) {
    const Var first(loop.var.name() + "_first");
    define(first, std::exchange(loop.range.min, first));
  }
  const Code count = expression(loop.range.extent);
  std::vector<std::pair<Buffer, Var>> slices;
  for (const Buffer& buffer : scratch) slices.emplace_back(buffer, allocate_slices(buffer));
  const std::string task = outline(loop, slices);
  line(fmt::format("if (rt->parallel_for(rt, {}, {}, args)) return 1;", count.text, task));
  for (const Buffer& buffer : scratch) release(buffer);
  names().close();
  close();
}

Var CEmitter::allocate_slices(const Buffer& buffer) {
  Var slice(buffer.name() + "_bytes");
  const Code bytes = bytes_of(buffer);
  // A prefetcher runs on past the end of a slice, the further the longer the strides are. Lines
  // that it takes from the next worker can cost a fifth of the time. Nothing touches the gap.
  constexpr int64_t kMaxGapLines = 2048;
  const int64_t elements =
      std::min(buffer.element_count().as_int().value_or(INT32_MAX), int64_t{INT32_MAX});
  const int64_t gap =
      std::clamp<int64_t>(2 * elements * size_of(buffer.dtype()) / 64, 1, kMaxGapLines);
  line(fmt::format(
      "const int64_t {} = {};", declare(slice),
      times(infix(infix(bytes, "/", {"64"}), "+", {std::to_string(gap + 1)}), {"64"}).text));
  allocate_on_heap(buffer, times({name_of(slice)}, {"rt->workers"}), Storage::host);
  return slice;
}

std::string CEmitter::outline(For loop, const std::vector<std::pair<Buffer, Var>>& slices) {
  const Range whole = std::exchange(loop.range, {loop.range.min, 0});
  Outlined task = outlined(loop, [&] { task_loop(loop, whole); });
  Interface& interface = task.interface;
  for (const auto& [buffer, slice] : slices) {
    const auto is_it = [&, &wanted = buffer](const Param& param) {
      return param.buffer.defined() && name_of(param.buffer) == name_of(wanted);
    };
    const size_t at = std::find_if(interface.packed.begin(), interface.packed.end(), is_it) -
                      interface.packed.begin();
    if (at == interface.packed.size()) continue;
    interface.unpacked[at + 1] =
        fmt::format("({}*)((char*)args[{}] + worker * *(int64_t*)args[{}])",
                    type_name(buffer.dtype()), at, interface.packed.size());
    interface.packed.emplace_back(slice);
  }
  std::vector<std::string> sites;
  for (const size_t site : task.sites) {
    interface.add("int " + SiteNames::parameter(sites.size()),
                  fmt::format("(int)(uintptr_t)args[{}]", interface.packed.size() + sites.size()));
    sites.push_back(fmt::format("(void*){}", site));
  }
  interface.add("int64_t begin", "begin");
  interface.add("int64_t end", "end");
  pack(interface.packed, false, sites);

  const auto [number, is_new] =
      task_numbers_.try_emplace(fmt::format("{}\n{}", absl::StrJoin(interface.unpacked, ","),
                                            code_without_names(interface.declared, task.body)),
                                task_numbers_.size());
  const std::string name = fmt::format("lw_loop_{}", number->second);
  std::string task_name = fmt::format("lw_task_{}", number->second);
  if (!is_new) return task_name;
  outlined_ += capture([&] {
    open(listed("static int " + name, interface.declared));
    ignore_unused(interface.declared, task.body);
    lines(task.body);
    line("return 0;");
    close();
    line("");
    open(
        fmt::format("static int {}(const lw_runtime* rt, void* closure, int64_t begin, int64_t "
                    "end, int worker)",
                    task_name));
    line("void** args = (void**)closure;");
    const std::string call = listed("return " + name, interface.unpacked, ";");
    ignore_unused({"args", "worker"}, call);
    line(call);
    close();
    line("");
  });
  return task_name;
}

void CEmitter::task_loop(const For& loop, const Range& range) {
  const Analyzer::Frame frame(analyzer());
  const auto shifted = [&](const char* bound) {
    return range.min.is_constant(0) ? bound : infix(expression(range.min), "+", {bound}).text;
  };
  const std::string first = shifted("begin");
  const std::string end = shifted("end");
  open(fmt::format("for (int64_t {0} = {1}; {0} < {2}; ++{0})", declare(loop.var), first, end));
  if (range.extent.is_pure()) analyzer().bind(loop.var, range);
  body(loop.body);
  close();
}

}  // namespace loopwright
