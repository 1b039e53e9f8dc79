#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "schedule/trace.h"

namespace loopwright {

/// A list that only grows. Its copies share all but the last few items, so a copy of a schedule
/// that is kept to undo some steps does not cost as much as all the steps before them.
template <class Item>
class SharedLog {
 public:
  size_t size() const { return sealed_.size() * kChunk + tail_.size(); }
  const Item& operator[](size_t at) const {
    return (at / kChunk < sealed_.size() ? *sealed_[at / kChunk] : tail_)[at % kChunk];
  }

  const Item& add(Item item) {
    if (tail_.size() == kChunk) {
      sealed_.push_back(std::make_shared<const std::vector<Item>>(std::exchange(tail_, {})));
    }
    return tail_.emplace_back(std::move(item));
  }

 private:
  static constexpr size_t kChunk = 32;

  std::vector<std::shared_ptr<const std::vector<Item>>> sealed_;
  std::vector<Item> tail_;
};

/// The steps of a schedule. Their Trace is made when it is first asked for, and then kept current.
class StepLog {
 public:
  StepLog() = default;
  StepLog(const StepLog& other) : steps_(other.steps_) {}
  StepLog& operator=(StepLog other) {
    steps_ = std::move(other.steps_);
    if (trace_) *trace_ = flattened();
    return *this;
  }
  ~StepLog() = default;

  void add(Step step) {
    if (trace_) trace_->steps.push_back(step);
    steps_.add(std::move(step));
  }
  const Trace& trace() const {
    if (!trace_) trace_ = flattened();
    return *trace_;
  }

 private:
  Trace flattened() const {
    Trace trace;
    trace.steps.reserve(steps_.size());
    for (size_t at = 0; at < steps_.size(); ++at) trace.steps.push_back(steps_[at]);
    return trace;
  }

  SharedLog<Step> steps_;
  mutable std::optional<Trace> trace_;
};

}  // namespace loopwright
