#pragma once

#include "schedule/rewrite/tile_stages.h"

namespace loopwright {

/// The tiles of one axis, for one tile of each of the others, that have a point which matters.
struct LiveTiles {
  Body lets;  ///< They read what the rest takes from data.
  Expr first;
  Expr end;    ///< Both are within the count of tiles, but may be the wrong way round.
  Expr guard;  ///< Over the axis's outer variable: which of those between them.
};

/// A point does not matter where `idle` holds, which is over the iterators. What it says of data
/// that vary within a tile, or of `unknowns`, is not used.
LiveTiles live_tiles(Analyzer& analyzer, TileStages& tile, const TileAxis& axis, const Expr& idle,
                     std::span<const Var> unknowns);

}  // namespace loopwright
