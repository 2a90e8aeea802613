// A pass over a 2-D grid that fits in the GPU's registers. A block holds its tile and the margin around it throughout, with
// `held` rows a warp. Warps trade their outer rows through shared memory before each sweep.

namespace ox {

template <int held, class Part> OX_FN void run_resident(const Part& part, u32 block, Fault& fault) {
  using Tile = Sweeper<Part>;
  using Total = typename Tile::Total;
  constexpr int R = Tile::R, V = Tile::V, warps = OX_THREADS / 32;
  using Trade = Rims<typename Tile::Value, R, V, held>;
  struct Lane {
    typename Trade::Rows rows;
    typename Tile::Window window;
    // One for each column, since each addition waits for the last.
    Array<Total, V> totals;
    Marks<V, held> at_edge;
    Fault fault;
  };
  __shared__ Trade rims;
  __shared__ decltype(Total::value) totals[OX_MAX_DEPTH][warps];

  u32 down = block / u32(part.pass.blocks_across);
  const Tile tile(part, down, block - down * u32(part.pass.blocks_across), part.pass.depth);
  auto row_of = [&](ThreadIndex thread, int row) { return thread.warp * held + row - tile.reach; };
  ThreadGroup<Lane, OX_THREADS> group;

  if (group.runs_here()) {
    group.each([&](Lane& me, ThreadIndex thread) {
      if (tile.is_whole(thread.lane)) {
#pragma unroll
        for (int row = 0; row < held; ++row) me.rows.items[R + row] = tile.template load<true>(thread.lane, row_of(thread, row));
      } else {
#pragma unroll
        for (int row = 0; row < held; ++row) me.rows.items[R + row] = tile.template load<false>(thread.lane, row_of(thread, row));
      }
      me.at_edge = me.at_edge.from([&](int row) { return tile.edge_points(thread.lane, row_of(thread, row)); });
    });
#pragma unroll 1
    for (int sweep = 0; sweep < int(part.pass.sweeps); ++sweep) {
      __syncthreads();
      group.each([&](Lane& me, ThreadIndex thread) { rims.give(me.rows, thread); });
      __syncthreads();
      group.each([&](Lane& me, ThreadIndex thread) { rims.take(me.rows, thread), me.totals = {}, me.at_edge.keep_packed(); });
#pragma unroll
      for (int row = -2 * R; row < held; ++row) {
        group.each([&](Lane& me, ThreadIndex thread) { Tile::admit(me.window, Tile::line_of(group, thread, [&](const Lane& other) { return other.rows.items[2 * R + row]; })); });
        group.each([&](Lane& me, ThreadIndex thread) {
          int y = row_of(thread, row);
          tile.reflect(me.window, thread.lane, y);
          if (row < 0) return;
          auto counts = [&](int) { return tile.rows.owns(y); };
          me.rows.items[R + row] = tile.swept(me.window, tile.besides(thread.lane, y, sweep), thread.lane, y, sweep, false, counts, me.totals, me.fault);
          tile.restore(me.rows.items[R + row], me.window.items[R].items + R, me.at_edge.of(row));
        });
      }
      if constexpr (Part::is_monitored) {
        group.each([&](Lane& me, ThreadIndex thread) {
#pragma unroll
          for (int v = 0; v < V; ++v)
            if (!tile.columns.owns(tile.first_column(thread.lane) + v)) me.totals.items[v] = Total();
#pragma unroll
          for (int half = V / 2; half > 0; half /= 2)
#pragma unroll
            for (int v = 0; v < half; ++v) me.totals.items[v].add(me.totals.items[v + half].value);
        });
        group.each([&](Lane&, ThreadIndex thread) {
          Total total = group.merged(thread, [](const Lane& other) { return other.totals.items[0]; });
          if (thread.lane == 0) totals[sweep][thread.warp] = total.value;
        });
      }
    }
    group.each([&](Lane& me, ThreadIndex thread) {
#pragma unroll
      for (int row = 0; row < held; ++row) tile.store(thread.lane, row_of(thread, row), me.rows.items[R + row]);
    });
  }
  fault = group.own().fault;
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
