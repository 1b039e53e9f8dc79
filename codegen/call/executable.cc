#include "codegen/call/executable.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "codegen/call/packed_values.h"
#include "ir/analysis/view.h"
#include "ir/instructions/bounds_check.h"
#include "runtime/cpu/c_compiler.h"

namespace loopwright {
namespace {

class Native final : public Executable {
 public:
  Native(const GeneratedCode& code, const Binaries& binaries, const Externs& externs,
         const CudaContext* device, std::vector<void*> constants)
      : device_(device),
        constants_(std::move(constants)),
        library_(load_library(binaries.host)),
        sites_(std::make_shared<const CheckSites>(check_sites(code.lowered.root))) {
    const std::shared_ptr<CuModuleTag> module =
        code.device.kernels.empty()
            ? nullptr
            : device->load_module(binaries.device, cuda_source_of(code.device));
    for (const DeviceKernel& kernel : code.device.kernels) {
      kernels_.push_back(device->find_kernel(module, kernel.name));
      kernels_.back().argument_bytes = kernel.argument_bytes();
    }
    if (module && only_queues_work(code.lowered)) graphs_ = std::make_unique<LaunchGraphs>(*device);
    entry_ = library_.find<EntryPoint>(kEntrySymbol);
    // The user's own C may hold a lock, or memory.
    if (std::ranges::all_of(externs.sources(), &Externs::Source::is_cuda))
      abandonable_ = code_around(reinterpret_cast<const void*>(entry_));
    for (const Expr& call : code.host.callbacks)
      callbacks_.push_back({call, externs.callables().at(call.name())});
    if (!code.lowered.results.empty()) describe_results(code.lowered);
  }

  std::vector<Tensor> run(const Invocation& invocation) const override {
    PackedValues packed(invocation.values);
    for (size_t i = 0; i < invocation.arguments.size(); ++i) {
      if (std::holds_alternative<Tensor>(invocation.arguments[i]))
        packed.addresses[i] = invocation.values[i].as_pointer();
    }
    if (!constants_.empty()) {
      packed.addresses.insert(packed.addresses.begin() + std::ssize(invocation.arguments),
                              constants_.begin(), constants_.end());
    }
    const auto call = [this](int function, void** args, void* result) {
      call_back(callbacks_[function], args, result);
    };
    const CallResources resources = {heap_,
                                     invocation.threads,
                                     call,
                                     sites_,
                                     device_,
                                     kernels_,
                                     invocation.stream,
                                     invocation.times,
                                     abandonable_,
                                     graphs_.get()};
    CallContext context(resources);
    Small<void*> addresses;
    if (!results_.empty()) addresses.resize(2 * results_.size());
    context.run(entry_, packed.addresses.data(), addresses.data());
    if (results_.empty()) return {};
    return collect_results(invocation, context, addresses);
  }

 private:
  struct Callback {
    Expr call;
    Externs::Callable callable;
  };
  struct Result {
    Buffer buffer;
    std::vector<Expr> strides;
    std::optional<size_t> param;  ///< The parameter that it is a view of, if any.
    bool on_device = false;
  };

  void describe_results(const Function& lowered) {
    signature_.emplace(lowered);
    const Views views(lowered.root);
    for (const Buffer& buffer : lowered.results) {
      Result& result = results_.emplace_back(Result{buffer, views.storage_strides(buffer)});
      const Buffer& owner = views.owner(buffer);
      for (size_t i = 0; i < lowered.params.size(); ++i) {
        if (lowered.params[i].buffer == owner) result.param = i;
      }
      for (const Stmt& stmt : lowered.body()) {
        const auto* alloc = stmt.as<Alloc>();
        if (alloc == nullptr || alloc->buffer != owner) continue;
        if (alloc->storage == Storage::scoped)
          throw Error(
              ErrorCode::invalid_program,
              fmt::format("\"{}\" is returned, and lowering left it on the stack", owner.name()));
        result.on_device = alloc->storage == Storage::device;
      }
    }
  }

  std::vector<Tensor> collect_results(const Invocation& invocation, CallContext& context,
                                      std::span<void* const> addresses) const {
    std::vector<Tensor> tensors;
    std::map<void*, std::shared_ptr<const void>> owners;
    for (const Result& result : results_) {
      void* const storage = addresses[2 * tensors.size()];
      std::shared_ptr<const void> owner;
      Device device = result.on_device ? device_->device() : Device::cpu();
      bool read_only = false;
      if (result.param) {
        const auto& argument = std::get<Tensor>(invocation.arguments[*result.param]);
        read_only = argument.is_read_only();
        owner = std::make_shared<const Tensor>(argument);
        device = argument.device();
      } else {
        if (!owners.contains(storage)) owners[storage] = context.release(storage, result.on_device);
        owner = owners[storage];
      }
      tensors.push_back(Tensor::wrap(addresses[2 * tensors.size() + 1], result.buffer.dtype(),
                                     signature_->evaluate(result.buffer.shape(), invocation.values),
                                     signature_->evaluate(result.strides, invocation.values),
                                     device, std::move(owner)));
      if (read_only) tensors.back() = tensors.back().as_read_only();
    }
    return tensors;
  }

  static void call_back(const Callback& callback, void** args, void* result) {
    Small<Scalar> arguments;
    for (const Expr& operand : callback.call.operands())
      arguments.push_back(Scalar::load(operand.dtype(), args[arguments.size()]));
    as_result(callback.callable({arguments.data(), arguments.size()}), callback.call.dtype())
        .store(result);
  }

  const CudaContext* device_;
  std::vector<void*> constants_;
  std::vector<CudaKernel> kernels_;
  std::unique_ptr<LaunchGraphs> graphs_;
  SharedLibrary library_;
  std::shared_ptr<const CheckSites> sites_;
  EntryPoint entry_ = nullptr;
  CodeRange abandonable_;
  std::vector<Callback> callbacks_;
  std::vector<Result> results_;
  /// Evaluates the results' shapes. They use the lowered function's variables, which loading or a
  /// pass may have made anew.
  std::optional<Signature> signature_;
  mutable HostHeap heap_;
};

}  // namespace

CudaSource cuda_source_of(const DeviceModule& device) {
  return {device.source, device.kernels[0].name + ".cu", device.suffix};
}

std::string compile_with_externs(std::string source, const Externs& externs) {
  std::vector<CSource> sources = {{std::move(source), ""}};
  for (const Externs::Source& linked : externs.sources()) {
    if (!linked.is_cuda()) sources.push_back({linked.text, linked.name});
  }
  return compile_library(sources);
}

std::unique_ptr<Executable> make_native(const GeneratedCode& code, const Binaries& binaries,
                                        const Externs& externs, const CudaContext* device,
                                        std::vector<void*> constants) {
  return std::make_unique<Native>(code, binaries, externs, device, std::move(constants));
}

}  // namespace loopwright
