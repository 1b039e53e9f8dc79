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
  size_t size() const { return (groups_.size() * kChunk + chunks_.size()) * kChunk + tail_.size(); }
  const Item& operator[](size_t at) const {
    if (at >= size() - tail_.size()) return tail_[at % kChunk];
    const size_t group = at / kChunk / kChunk;
    const Group& chunks = group < groups_.size() ? *groups_[group] : chunks_;
    return (*chunks[at / kChunk % kChunk])[at % kChunk];
  }

  const Item& add(Item item) {
    if (tail_.size() == kChunk)
      chunks_.push_back(std::make_shared<const std::vector<Item>>(std::exchange(tail_, {})));
    if (chunks_.size() == kChunk)
      groups_.push_back(std::make_shared<const Group>(std::exchange(chunks_, {})));
    return tail_.emplace_back(std::move(item));
  }

 private:
  static constexpr size_t kChunk = 32;
  using Group = std::vector<std::shared_ptr<const std::vector<Item>>>;

  std::vector<std::shared_ptr<const Group>> groups_;
  Group chunks_;
  std::vector<Item> tail_;
};

/// The steps of a schedule. Their Trace is made when it is first asked for, and then kept current.
class StepLog {
 public:
  StepLog() = default;
  StepLog(const StepLog& other) : steps_(other.steps_) {}
  StepLog& operator=(StepLog other) {
    steps_ = std::move(other.steps_);
    if (trace_) *trace_ = from(0);
    return *this;
  }
  ~StepLog() = default;

  void add(Step step) {
    if (trace_) trace_->steps.push_back(step);
    steps_.add(std::move(step));
  }
  size_t size() const { return steps_.size(); }
  const Trace& trace() const {
    if (!trace_) trace_ = from(0);
    return *trace_;
  }
  /// The steps from that one on.
  Trace from(size_t first) const {
    Trace trace;
    trace.steps.reserve(steps_.size() - first);
    for (size_t at = first; at < steps_.size(); ++at) trace.steps.push_back(steps_[at]);
    return trace;
  }

 private:
  SharedLog<Step> steps_;
  mutable std::optional<Trace> trace_;
};

}  // namespace loopwright
