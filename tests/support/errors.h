#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string_view>

#include "runtime/error.h"

namespace loopwright {

/// Succeeds if `action` throws an Error of `code` whose report contains each of `parts`:
///
///     EXPECT_TRUE(throws([&] { s.parallel(k); }, ErrorCode::refused, {"parallel", "C[0]"}));
template <class Action>
testing::AssertionResult throws(Action action, ErrorCode code,
                                std::initializer_list<std::string_view> parts = {}) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view report = error.what();
    if (error.code() != code) return testing::AssertionFailure() << "another code: " << report;
    for (const std::string_view part : parts) {
      if (report.find(part) == std::string_view::npos) {
        return testing::AssertionFailure() << "no \"" << part << "\" in: " << report;
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace loopwright
