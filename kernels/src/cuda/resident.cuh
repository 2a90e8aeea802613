// A pass over a grid that fits in the GPU's registers. A block holds its tile and the margin around it throughout, with
// `held` rows a warp. Warps trade their outer rows through shared memory before each sweep.

namespace ox {

template <int held, class Part> OX_FN void cover_resident(const Part& part, u32 block, Fault& fault) {
  using Tile = Sweeper<Part>;
  using Run = typename Tile::Run;
  using Total = typename Tile::Total;
  constexpr int R = Tile::R, V = Tile::V, warps = OX_THREADS / 32;
  struct Lane {
    // From the neighbour's `R` rows above the warp's own to the `R` below.
    Run rows[held + 2 * R];
    typename Tile::Window window;
    Total total;
    Fault fault;
  };
  // Each warp's first rows and its last, with lanes side by side to keep clear of bank conflicts.
  __shared__ typename Tile::T rims[warps][2 * R + !R][V][32];
  __shared__ decltype(Total::value) totals[OX_MAX_DEPTH][warps];

  u32 down = block / u32(part.pass.blocks_across);
  const Tile tile(part, down, block - down * u32(part.pass.blocks_across), part.pass.depth);
  auto row_of = [&](Seat seat, int row) { return seat.warp * held + row - tile.reach; };
  Crew<Lane, OX_THREADS> crew;

  if (crew.runs_here()) {
    crew.each([&](Lane& me, Seat seat) {
      if (tile.is_whole(seat.lane)) {
#pragma unroll
        for (int row = 0; row < held; ++row) me.rows[R + row] = tile.template load<true>(seat.lane, row_of(seat, row));
      } else {
#pragma unroll
        for (int row = 0; row < held; ++row) me.rows[R + row] = tile.template load<false>(seat.lane, row_of(seat, row));
      }
    });
#pragma unroll 1
    for (int sweep = 0; sweep < int(part.pass.sweeps); ++sweep) {
      crew.each([&](Lane& me, Seat seat) {
#pragma unroll
        for (int n = 0; n < 2 * R * V; ++n) rims[seat.warp][n / V][n % V][seat.lane] = me.rows[n / V + (n / V < R ? R : held - R)].items[n % V];
      });
      __syncthreads();
      crew.each([&](Lane& me, Seat seat) {
        int above = max(seat.warp - 1, 0), below = min(seat.warp + 1, warps - 1);
#pragma unroll
        for (int n = 0; n < R * V; ++n) {
          me.rows[n / V].items[n % V] = rims[above][R + n / V][n % V][seat.lane];
          me.rows[R + held + n / V].items[n % V] = rims[below][n / V][n % V][seat.lane];
        }
        me.total = Total();
      });
      __syncthreads();
#pragma unroll
      for (int row = -2 * R; row < held; ++row) {
        crew.each([&](Lane& me, Seat seat) { Tile::admit(me.window, crew, seat, [&](const Lane& other) { return other.rows[2 * R + row]; }); });
        crew.each([&](Lane& me, Seat seat) {
          tile.reflect(me.window, seat.lane, row_of(seat, row));
          if (row >= 0) me.rows[R + row] = tile.swept(me.window, seat.lane, row_of(seat, row), sweep, false, me.total, me.fault);
        });
      }
      if constexpr (Part::is_monitored) {
        crew.each([&](Lane&, Seat seat) {
          Total total = crew.merged(seat, [](const Lane& other) { return other.total; });
          if (seat.lane == 0) totals[sweep][seat.warp] = total.value;
        });
      }
    }
    crew.each([&](Lane& me, Seat seat) {
#pragma unroll
      for (int row = 0; row < held; ++row) tile.store(seat.lane, row_of(seat, row), me.rows[R + row]);
    });
  }
  fault = crew.own().fault;
  if constexpr (Part::is_monitored) {
    __syncthreads();
    if (threadIdx.x < part.pass.sweeps) {
      Total all;
      for (auto value : totals[threadIdx.x]) all.add(value);
      part.partial(threadIdx.x, block) = all.value;
    }
  }
}

}  // namespace ox
