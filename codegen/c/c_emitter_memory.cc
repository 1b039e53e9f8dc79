// Allocations, copies and launches.

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>

#include "codegen/c/c_function_emitter.h"
#include "ir/operators.h"

namespace loopwright {
namespace {

/// The attribute tells the compiler that the result aliases nothing; inlining would lose it.
constexpr std::string_view kAllocate = R"(__attribute__((malloc, noinline, assume_aligned(64)))
static void* lw_alloc(const lw_runtime* rt, int64_t bytes, const char* name) {
  return rt->alloc(rt, bytes, name);
}
)";

}  // namespace

Code CEmitter::times(const Code& a, const Code& b) {
  const Code operands[] = {a, b};
  return helper("times", i64, operands, [] {
    return "if (a <= 0 || b <= 0) return 0;\nreturn __builtin_mul_overflow(a, b, &a) ? "
           "__INT64_MAX__ : a;";
  });
}

Code CEmitter::bytes_of(const Buffer& buffer) {
  std::vector<Expr> factors = buffer.shape();
  if (!buffer.info().strides.empty()) {
    std::vector<Expr> last;
    Expr is_filled = bool_constant(true);
    for (const Expr& extent : buffer.shape()) {
      last.push_back(extent - 1);
      is_filled = is_filled && extent > 0;
    }
    factors = {select(is_filled, flat_offset(last, buffer.strides()) + 1, 0)};
  }
  int64_t fixed = size_of(buffer.dtype());
  std::erase_if(factors, [&](const Expr& factor) {
    int64_t product = 0;
    if (!factor.as_int() || __builtin_mul_overflow(fixed, *factor.as_int(), &product)) return false;
    fixed = product;
    return true;
  });
  Code bytes = expression(fixed);
  for (const Expr& factor : factors) bytes = times(bytes, expression(factor));
  return bytes;
}

void CEmitter::allocate(const Alloc& alloc) {
  const Buffer& buffer = alloc.buffer;
  if (is_freestanding()) return place(buffer);
  const Code bytes = bytes_of(buffer);
  if (alloc.storage != Storage::scoped) return allocate_on_heap(buffer, bytes, alloc.storage);
  if (!bytes.is_int)
    throw Error(ErrorCode::invalid_program,
                fmt::format("\"{}\" is on the stack, and has no constant size", buffer.name()));
  const int64_t count = std::max<int64_t>(1, std::stoll(bytes.text) / size_of(buffer.dtype()));
  const int alignment = std::max(buffer.info().alignment, count > 1 ? 64 : 0);
  line(fmt::format("{} {}[{}]{};", type_name(buffer.dtype()), declare(buffer), count,
                   alignment > 0 ? fmt::format(" __attribute__((aligned({})))", alignment) : ""));
}

void CEmitter::allocate_on_heap(const Buffer& buffer, const Code& bytes, Storage storage) {
  if (storage == Storage::device) {
    on_device_.insert(buffer);
  } else {
    require("lw_alloc", [] { return std::string(kAllocate); });
  }
  const Code call = c_call(storage == Storage::device ? "rt->device_alloc" : "lw_alloc",
                           {{"rt"}, bytes, c_string(buffer.name())});
  line(fmt::format("{0}* {1} = ({0}*){2};", type_name(buffer.dtype()), declare(buffer), call.text));
  line(fmt::format("if (!{}) return 1;", name_of(buffer)));
}

void CEmitter::release(const Buffer& buffer) {
  if (is_freestanding()) return;
  line(fmt::format("rt->{}(rt, {});", on_device_.contains(buffer) ? "device_free" : "free",
                   name_of(buffer)));
}

void CEmitter::copy(const Copy& copy) {
  const bool to_device = on_device_.contains(views().owner(copy.destination));
  const bool from_device = on_device_.contains(views().owner(copy.source));
  const std::vector<Expr>& shape = copy.source.shape();
  const std::vector<Expr> to_strides = views().storage_strides(copy.destination);
  const std::vector<Expr> from_strides = views().storage_strides(copy.source);
  Expr run = 1;
  size_t outer = shape.size();
  const auto is_run = [&](const Expr& stride) {
    return identical(stride, run) || analyzer().proves(stride == run);
  };
  for (; outer > 0 && is_run(to_strides[outer - 1]) && is_run(from_strides[outer - 1]); --outer)
    run = shape[outer - 1] * run;

  names().open();
  std::vector<Expr> indices(shape.size(), 0);
  for (size_t d = 0; d < outer; ++d) {
    const Var index("row");
    indices[d] = index;
    const Code extent = expression(shape[d]);
    const std::string name = declare(index);
    open(fmt::format("for (int64_t {0} = 0; {1}; ++{0})", name, infix({name}, "<", extent).text));
  }
  const std::string operands = fmt::format(
      "(void*)&{}, &{}, {}", element(copy.destination, offset_of(copy.destination, indices)).text,
      element(copy.source, offset_of(copy.source, indices)).text,
      expression(run * size_of(copy.source.dtype())).text);
  const char* direction = !from_device ? "LW_TO_DEVICE" : to_device ? "LW_ON_DEVICE" : "LW_TO_HOST";
  line(to_device || from_device
           ? fmt::format("if (rt->copy(rt, {}, {})) return 1;", operands, direction)
           : fmt::format("__builtin_memcpy({});", operands));
  for (size_t d = 0; d < outer; ++d) close();
  names().close();
}

void CEmitter::tensor_map(const TensorMap& map, const std::string& name) {
  std::string shape =
      fmt::format("{}, {}, {}", map.extents.size(), map.element_bytes, map.swizzle_bytes);
  for (size_t at = 0; at < map.extents.size(); ++at) {
    shape += fmt::format(", {}, {}, {}", expression(map.extents[at]).text,
                         expression(at == 0 ? map.element_bytes : map.strides.at(at - 1)).text,
                         map.box.at(at));
  }
  const Code first = infix({name_of(map.buffer)}, "+", expression(map.offset));
  line(fmt::format("const int64_t {}_shape[] = {{{}}};", name, shape));
  line(fmt::format("uint64_t {}[{}];", name, DeviceKernel::kTensorMapBytes / sizeof(uint64_t)));
  line(fmt::format("if (rt->tensor_map(rt, {0}, {1}, {0}_shape)) return 1;", name, first.text));
}

void CEmitter::launch(const Stmt& stmt, const Launch& launch) {
  if (options_.device == nullptr)
    throw Error(ErrorCode::unsupported,
                fmt::format("the kernel \"{}\" needs a GPU target", launch.name));
  // Launches are met in the order that they are listed, so the search is short.
  const std::vector<DeviceKernel>& kernels = options_.device->kernels;
  while (!kernels[next_kernel_].launch.same_as(stmt))
    next_kernel_ = (next_kernel_ + 1) % kernels.size();
  const DeviceKernel& kernel = kernels[next_kernel_];
  std::vector<std::string> dims(6, "1");
  for (const LaunchAxis& axis : launch.axes) {
    dims.at(static_cast<size_t>(axis.thread) - static_cast<size_t>(Thread::block_x)) =
        expression(axis.extent).text;
  }
  const Code shared = expression(kernel.shared_bytes);
  open("");
  line(fmt::format("const int64_t dims[] = {{{}}};", absl::StrJoin(dims, ", ")));
  std::vector<std::string> last;
  for (const TensorMap& map : kernel.tensor_maps) {
    last.push_back(fmt::format("lw_map{}", last.size()));
    tensor_map(map, last.back());
  }
  if (!kernel.sites.empty()) {
    line("void* lw_faults = rt->device_faults(rt);");
    line("if (!lw_faults) return 1;");
    line(fmt::format("int lw_sites[] = {{{}}};", absl::StrJoin(kernel.sites, ", ")));
    last.emplace_back("&lw_faults");
    for (size_t at = 0; at < kernel.sites.size(); ++at)
      last.push_back(fmt::format("&lw_sites[{}]", at));
  }
  pack(kernel.params, true, last);
  line(fmt::format("if (rt->launch(rt, {} /* {} */, dims, {}, args)) return 1;", next_kernel_,
                   kernel.name, shared.text));
  close();
}

}  // namespace loopwright
