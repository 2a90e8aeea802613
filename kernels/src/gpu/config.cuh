// How a thread finds its points.

namespace ox {

// A GPU has no instruction that divides integers.
struct Divisor {
  u64 value, factor, shift;

  OX_FN u32 quotient(u32 number) const { return u64(number) * u32(factor) >> u32(shift); }
};

// How blocks and threads cover a launch. `Unrolled::words` writes this.
struct Geometry {
  Axes extent;
  Axes block_span, thread_span;
  // The number of blocks along each axis, within one band of rows.
  Divisor blocks_z, blocks_y, blocks_x;
  // The base-2 logarithm of a block's threads along rows and columns.
  u64 shift_y, shift_x;
  u64 repeat;

  OX_FN Axes first_point(u32 block) const {
    u32 thread = threadIdx.x, line = blocks_x.quotient(block), slab = blocks_y.quotient(line), band = blocks_z.quotient(slab);
    u32 blocks[] = {slab - band * u32(blocks_z.value), line + (band - slab) * u32(blocks_y.value), block - line * u32(blocks_x.value)};
    u32 threads[] = {thread >> u32(shift_x + shift_y), thread >> u32(shift_x) & ((1u << u32(shift_y)) - 1), thread & ((1u << u32(shift_x)) - 1)};
    Axes point;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) point.items[axis] = blocks[axis] * block_span.items[axis] + threads[axis] * thread_span.items[axis];
    return point;
  }

  OX_FN bool contains(Axes point) const {
    return (point.items[0] < extent.items[0]) & (point.items[1] < extent.items[1]) & (point.items[2] < extent.items[2]);
  }
};

// Runs this thread's points: `repeat` times, `U` groups along `axis` of `V` adjacent points each.
// Along a row, a thread's groups lie a block's width apart, so that a warp's loads are contiguous.
template <int U, int V, int axis, bool repeats, class Part, class... Reductions>
OX_FN void run_unrolled(const Part& part, u32 block, Fault& fault, Reductions&... reductions) {
  const Geometry& geometry = part.geometry;
  i64 step = axis == 2 ? i64(1u << u32(geometry.shift_x)) * V : 1;
  Axes at = geometry.first_point(block);
#pragma unroll 1
  for (u64 round = 0; round < (repeats ? geometry.repeat : 1); ++round, at = moved(at, axis, U * step)) {
    if (geometry.contains(moved(moved(at, axis, (U - 1) * step), 2, V - 1))) {
      part.template points<U, V>(at, step, fault, reductions...);
    } else if (!geometry.contains(at)) {
      break;
    } else if constexpr (U * V > 1) {
      // At a row's ragged end, this is every round.
#pragma unroll 1
      for (int n = 0; n < U * V; ++n) {
        Axes point = moved(moved(at, axis, n / V * step), 2, n % V);
        if (geometry.contains(point)) part.template points<1, 1>(point, step, fault, reductions...);
      }
    }
  }
}

// As `run_unrolled`, for one group in each of `repeat` planes. Without a choice in it, the loop keeps its addresses.
// Each plane but the last prefetches the next.
template <int V, class Part, class... Reductions> OX_FN void run_marching(const Part& part, u32 block, Fault& fault, Reductions&... reductions) {
  const Geometry& geometry = part.geometry;
  Axes at = geometry.first_point(block);
  if (!geometry.contains(at)) return;
  int planes = min(i64(geometry.repeat), geometry.extent.items[0] - at.items[0]);
  int points = min(i64(V), geometry.extent.items[2] - at.items[2]);
  if (points == V) {
#pragma unroll 1
    for (; planes > 0; --planes, at = moved(at, 0, 1)) part.template points<1, V>(at, 1, fault, reductions..., planes > 1);
  } else if constexpr (V > 1) {
#pragma unroll 1
    for (int n = 0; n < planes * points; ++n) part.template points<1, 1>(moved(moved(at, 0, n / points), 2, n % points), 1, fault, reductions...);
  }
}

// The points of one colour. Along a row, the threads take every `colours`-th.
struct Colouring {
  // The first such point in the launch's first row, and the length of a row.
  u64 first, length;

  // Moves a thread's place to its point, and says whether the row has that.
  template <u32 colours, u32 plane, u32 row> OX_FN bool find(Axes& at) const {
    u32 shift = u64(at.items[0]) % colours * plane + u64(at.items[1]) % colours * row;
    at.items[2] = at.items[2] * colours + (u32(first) + colours - shift % colours) % colours;
    return at.items[2] < length;
  }
};

// `Tiled::words` writes this.
struct Tiles {
  Axes extent, shape;
  u64 rows, columns, count, gangs;
};

// The threads of a row's team have the same fault. In a larger team, each keeps its own.
template <u32 team, class... Reductions> OX_FN void leave_to_leader(Fault& fault, Reductions&... reductions) {
  if (!is_leader(team) && team <= 32) fault = {};
  if (!is_leader(team)) ((reductions = Reductions()), ...);
}

// Runs this team's one point of a row.
template <u32 team, class Part, class... Reductions>
OX_FN void run_point(const Part& part, u32 block, Fault& fault, Reductions&... reductions) {
  fault.team = team;
  i64 x = i64(block) * (OX_THREADS / team) + threadIdx.x / team;
  if (x < part.tiles.extent.items[2]) part.template points<1, 1>({{0, 0, x}}, 0, fault, reductions...);
  leave_to_leader<team>(fault, reductions...);
}

// Runs this thread's points of this block's tiles. The block is `down` by `across` teams.
template <u32 down, u32 across, u32 team, bool flat, class Part, class... Reductions>
OX_FN void run_tiles(const Part& part, u32 block, Fault& fault, Reductions&... reductions) {
  const Tiles& tiles = part.tiles;
  fault.team = team;
  u32 place = threadIdx.x / team;
#pragma unroll 1
  for (u64 number = block; number < tiles.count; number += tiles.gangs) {
    u64 line = flat ? 0 : number / tiles.columns, plane = flat ? 0 : line / tiles.rows;
    u64 position[] = {plane, line - plane * tiles.rows, number - line * tiles.columns};
    i64 start[3], end[3];
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      start[axis] = position[axis] * tiles.shape.items[axis];
      end[axis] = flat && axis < 2 ? 1 : min(start[axis] + tiles.shape.items[axis], tiles.extent.items[axis]);
    }
#pragma unroll 1
    for (i64 z = start[0]; z < end[0]; ++z)
#pragma unroll 1
      for (i64 y = start[1] + place / across; y < end[1]; y += down)
#pragma unroll 1
        for (i64 x = start[2] + place % across; x < end[2]; x += across) part.template points<1, 1>({{z, y, x}}, 0, fault, reductions...);
  }
  leave_to_leader<team>(fault, reductions...);
}

}  // namespace ox
