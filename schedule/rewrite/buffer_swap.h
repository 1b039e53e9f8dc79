#pragma once

#include "ir/analysis/view.h"
#include "schedule/script/call.h"

// Putting another buffer in the place of one.

namespace loopwright {

/// Replaces `from` by a buffer of the same rank and dtype, in the signature too.
void swap_buffer(Function& function, const Buffer& from, const Buffer& to);

/// The argument "buffer_index", among those that the argument "block" writes.
Buffer written_buffer(const Call& call);

/// The statements that declare views of `owner`.
std::vector<Stmt> views_into(const Function& function, const Views& views, const Buffer& owner);

/// Refuses unless `stmt` reaches `buffer` by loads and stores alone, so that they can be rewritten.
void require_element_accesses(const Stmt& stmt, const Views& views, const Buffer& buffer);

/// Refuses if the caller sees `buffer`; `change` is as "its scope".
void require_temporary(const Function& function, const Views& views, const Buffer& buffer,
                       std::string_view change);

using IndexRewrite = Callback<std::vector<Expr>(std::span<const Expr>)>;

/// Moves the Alloc of `from`, and the regions that blocks declare on it, to `to`. A single element
/// goes where `map` says, and any other region becomes all of `to`.
Stmt move_declarations(const Stmt& stmt, const Buffer& from, const Buffer& to, IndexRewrite map);

/// Adds an Alloc to the scope of the last statement of `path`, which also becomes `replacement`.
void replace_and_allocate(Call& call, std::span<const Stmt> path, const Body& replacement,
                          const std::vector<Buffer>& temporaries);

}  // namespace loopwright
