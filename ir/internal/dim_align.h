#pragma once

#include "loopwright/ir/function.h"

// A stride alignment is a field of a buffer here. In TVMScript it is the annotation
// "buffer_dim_align" of a block that writes the buffer. These two convert, and are inverses.

namespace loopwright {

/// Moves the alignments of each temporary to a block that writes it first, where there is one.
Function alignments_to_annotations(const Function& function);
/// Moves them back. An annotation that names no temporary stays as it is.
Function annotations_to_alignments(const Function& function);

}  // namespace loopwright
