#pragma once

#include <span>
#include <string_view>

#include "ir/buffer.h"

// The typing rules of expressions. Each throws where the operands do not fit.

namespace loopwright {

Type result_type(Op op, std::span<const Expr> operands);
Type access_type(Op op, const Buffer& buffer, std::span<const Expr> operands, int value);
void check_conversion(Op op, Type type, std::span<const Expr> operands);
void check_call(Op op, Type result, std::string_view name, std::span<const Expr> arguments);

/// The lanes of buffer[indices].
int access_lanes(const Buffer& buffer, std::span<const Expr> indices);
/// Throws unless `expr` is defined and has that type. `role` names it in the error.
void expect_type(const Expr& expr, Type type, std::string_view role);

}  // namespace loopwright
