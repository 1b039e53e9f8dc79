#pragma once

#include "ir/function.h"

// A stride alignment is a field of a buffer here. In TVMScript it is the annotation
// "buffer_dim_align" of a block that writes the buffer. These two convert, and are inverses.

namespace loopwright {

/// Throws if a block has that annotation in memory, where it would have no effect until the
/// function was printed and read.
void refuse_alignment_annotation(const Annotations& of_block, ErrorCode code);

/// Moves the alignments of each temporary to a block that writes it first, where there is one.
Function alignments_to_annotations(const Function& function);
/// Moves them back. One that names a parameter or a view is dropped: their strides are given.
Function annotations_to_alignments(const Function& function);

}  // namespace loopwright
