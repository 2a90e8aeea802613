// A team of threads for each atom. A block passes all atoms through shared memory, a tile at a time.

constexpr u32 TILE = 4 * THREADS, BETWEEN_WIDENINGS = 8;

// An array for each coordinate, so that a team's threads read different banks.
struct Tile {
  decltype(Point::x) x[TILE], y[TILE], z[TILE];
  u32 kind[IS_MIXTURE ? TILE : 1];

  OX_FN Point at(u32 at) const { return {x[at], y[at], z[at], IS_MIXTURE ? kind[at] : 0}; }
  OX_FN void put(u32 at, Point point) {
    x[at] = point.x, y[at] = point.y, z[at] = point.z;
    if (IS_MIXTURE) kind[at] = point.kind;
  }
};

// Only the tile with the block's own atoms, and the last, have pairs to leave out.
template <bool is_ragged> OX_FN void add_tile(const Arguments& a, Sums& sums, const Tile& tile, u32 own, u32 count) {
#pragma unroll 1
  for (u32 first = threadIdx.x % TEAM; first < count; first += BETWEEN_WIDENINGS * TEAM) {
#pragma unroll
    for (u32 k = 0, at = first; k < BETWEEN_WIDENINGS; ++k, at += TEAM)
      sums.add(a, tile.at(at), !is_ragged || (at != own && at < count));
    sums.widen();
  }
}

OX_FN void twin(const Arguments& a) {
  __shared__ Tile tile;
  bool exists = own_point() < a.points;
  u32 slots = a.points, slot = exists ? own_point() : 0;
  bool is_own = exists && a.length[slot] != 0;
  if (slots == 0) return;
  Sums sums(a, slot);
  for (u32 first = 0; first < slots && __syncthreads_or(is_own); first += TILE) {
    for (u32 at = threadIdx.x; at < TILE; at += THREADS) {
      Point point;
      load(point, a, min(first + at, slots - 1));
      tile.put(at, point);
    }
    __syncthreads();
    u32 count = min(slots - first, TILE);
    if (!is_own) continue;
    if (count < TILE || slot - first < TILE) add_tile<true>(a, sums, tile, slot - first, count);
    else add_tile<false>(a, sums, tile, 0, TILE);
  }
  sums.store(a, slot, exists);
}
