#include "transforms/pass.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <filesystem>

#include "ir/json.h"
#include "ir/module.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "runtime/interrupt.h"
#include "runtime/os/file.h"

namespace loopwright {
namespace {

void verify_output(const Pass& pass, const Function& function) {
  try {
    verify(function);
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("after pass {}: {}", pass.name, error.message()))
        .at(error.location())
        .with_witness(error.witness())
        .with_help(error.help());
  }
}

}  // namespace

std::string to_string(const Remark& remark) {
  const std::string text = "remark: " + remark.message;
  return remark.location.known() ? fmt::format("{} ({})", text, to_string(remark.location)) : text;
}

void PassContext::remark(std::string message, Location location) {
  const bool known = std::any_of(remarks.begin(), remarks.end(), [&](const Remark& other) {
    return other.location.line == location.line && other.message == message;
  });
  if (!known) remarks.push_back({"", std::move(message), std::move(location)});
}

PassObserver dump_to(std::string folder, DumpFormat format) {
  return [folder = std::move(folder), format, step = 0](const Pass& pass,
                                                        const Function& function) mutable {
    // If this fails, so does the write, which names the path and the cause.
    std::error_code ignored;
    std::filesystem::create_directories(folder, ignored);
    std::string name = pass.name;
    std::replace(name.begin(), name.end(), '/', '_');
    const bool json = format == DumpFormat::json;
    write_file(fmt::format("{}/{:02}-{}.{}", folder, ++step, name, json ? "json" : "py"),
               json ? to_json(function) : to_text(function));
  };
}

Pipeline Pipeline::of(std::span<const std::string> names) {
  Pipeline pipeline;
  for (const std::string& name : names) pipeline.append(builtin_pass(name));
  return pipeline;
}

std::vector<std::string> Pipeline::names() const {
  std::vector<std::string> names;
  for (const Pass& pass : passes_) names.push_back(pass.name);
  return names;
}

std::vector<Pass>::iterator Pipeline::find(std::string_view name) {
  const auto found = std::find_if(passes_.begin(), passes_.end(),
                                  [&](const Pass& pass) { return pass.name == name; });
  if (found != passes_.end()) return found;
  throw Error(ErrorCode::invalid_argument, fmt::format("the pipeline has no pass \"{}\"", name))
      .with_help(fmt::format("its passes are {}", absl::StrJoin(names(), ", ")));
}

Pipeline& Pipeline::append(Pass pass) {
  passes_.push_back(std::move(pass));
  return *this;
}

Pipeline& Pipeline::insert_before(std::string_view name, Pass pass) {
  passes_.insert(find(name), std::move(pass));
  return *this;
}

Pipeline& Pipeline::insert_after(std::string_view name, Pass pass) {
  passes_.insert(find(name) + 1, std::move(pass));
  return *this;
}

Pipeline& Pipeline::remove(std::string_view name) {
  passes_.erase(find(name));
  return *this;
}

Pipeline& Pipeline::stop_after(std::string_view name) {
  passes_.erase(find(name) + 1, passes_.end());
  return *this;
}

Pipeline& Pipeline::verify_each(bool enabled) {
  verify_ = enabled;
  return *this;
}

Pipeline& Pipeline::observe(PassObserver observer) {
  observers_.push_back(std::move(observer));
  return *this;
}

Function Pipeline::run(const Function& function, PassContext& context) const {
  // Each run starts from the observers as they were given, so runs may overlap.
  const std::vector<PassObserver> observers = observers_;
  Function current = passes_.empty() ? function : inline_calls(function);
  for (const Pass& pass : passes_) {
    if (!pass.run) {
      throw Error(ErrorCode::invalid_argument, fmt::format("pass {} has no function", pass.name));
    }
    check_interrupt();
    const auto start = std::chrono::steady_clock::now();
    current = pass.run(current, context);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    context.times.push_back({pass.name, elapsed.count()});
    for (Remark& remark : context.remarks) {
      if (remark.pass.empty()) remark.pass = pass.name;
    }
    for (const PassObserver& observer : observers) observer(pass, current);
    if (verify_) verify_output(pass, current);
  }
  return current;
}

Function Pipeline::run(const Function& function, const Target& target) const {
  PassContext context(target);
  return run(function, context);
}

}  // namespace loopwright
