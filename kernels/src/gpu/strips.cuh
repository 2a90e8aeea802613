// A pass over a large 2-D grid. Each warp streams down a tile of its own. A step takes one more row through every sweep,
// each sweep a radius behind the one before.

namespace ox {

template <int depth, class Part> struct Strip : Sweeper<Part> {
  using Base = Sweeper<Part>;
  using Base::Base, Base::R, Base::V, Base::columns, Base::part, Base::reach, Base::rows;
  // Unrolling by the windows' height turns their shift into a renaming of registers.
  static constexpr int unrolled = R <= 2 ? Base::height : 1;
  static constexpr int rows_prefetched = 6;

  struct Lane {
    typename Base::Window windows[depth];
    // The row that is on its way through the sweeps, and the next one from memory.
    typename Base::Run fresh, ahead;
    Array<typename Base::Total, 1> totals[depth];
    Fault fault;
  };
  ThreadGroup<Lane, 32> warp;

  OX_FN void admit_fresh_row(int sweep) {
    warp.each([&](Lane& me, ThreadIndex thread) { Base::admit(me.windows[sweep], Base::line_of(warp, thread, [](const Lane& other) { return other.fresh; })); });
  }

  // Where every sweep's row is the tile's own, and no edge is near.
  OX_FN void inner_step(int front) {
    warp.each([&](Lane& me, ThreadIndex thread) {
      i64 x = columns.first + this->first_column(thread.lane);
      me.fresh = me.ahead, me.ahead = load_fields<V, Part::aligned>(part.now(0, rows.first + front + 1, x));
      if (front + rows_prefetched < rows.length) part.prefetch(0, rows.first + front + rows_prefetched, x);
    });
#pragma unroll
    for (int sweep = 0; sweep < depth; ++sweep) {
      admit_fresh_row(sweep);
      warp.each([&](Lane& me, ThreadIndex thread) {
        i64 y = rows.first + front - (sweep + 1) * R, x = columns.first + this->first_column(thread.lane);
        me.fresh = part.template points<V>([&](int v) { return Base::around(me.windows[sweep], v); }, part.template beside<V>(0, y, x), 0, y, x, sweep, me.fault, me.totals[sweep].items[0]);
      });
    }
    warp.each([&](Lane& me, ThreadIndex thread) {
      i64 x = columns.first + this->first_column(thread.lane);
      if (this->counts(thread.lane)) store_fields<Part::aligned>(part.next(0, rows.first + front - reach, x), me.fresh);
    });
  }

  OX_FN void prefetch_anywhere(int lane, int row) const {
    part.prefetch(0, rows.place(rows.nearest(row, reach - R, 0)), columns.place(columns.nearest(this->first_column(lane), reach - R, 0)));
  }

  OX_FN void careful_step(int front) {
    warp.each([&](Lane& me, ThreadIndex thread) {
      me.fresh = me.ahead, me.ahead = this->template load<false>(thread.lane, front + 1);
      prefetch_anywhere(thread.lane, front + rows_prefetched);
    });
#pragma unroll
    for (int sweep = 0; sweep < depth; ++sweep) {
      admit_fresh_row(sweep);
      warp.each([&](Lane& me, ThreadIndex thread) {
        int y = front - (sweep + 1) * R;
        bool idle = sweep >= int(part.pass.sweeps);
        auto counts = [&](int v) { return !idle & rows.owns(y) & columns.owns(this->first_column(thread.lane) + v); };
        this->reflect(me.windows[sweep], thread.lane, y);
        me.fresh = this->swept(me.windows[sweep], this->besides(thread.lane, y, sweep), thread.lane, y, sweep, idle, counts, me.totals[sweep], me.fault);
        this->restore(me.fresh, me.windows[sweep].items[R].items + R, idle ? Base::all_points : this->edge_points(thread.lane, y));
      });
    }
    warp.each([&](Lane& me, ThreadIndex thread) { this->store(thread.lane, front - reach, me.fresh); });
  }

  OX_FN void run() {
    i64 left = columns.first + this->first_column(0), right = left + 32 * V;
    const Span& across = columns.whole;
    bool is_inner = !Part::guarded && part.pass.sweeps == depth && left >= max(across.low, i64(R - reach)) &&
                    right <= min(across.high, across.extent + reach - R) && columns.length % V == 0;
    int front = rows.nearest(-reach, reach, R);
    warp.each([&](Lane& me, ThreadIndex thread) {
      me.ahead = this->template load<false>(thread.lane, front);
#pragma unroll 1
      for (int row = 2; row < rows_prefetched; ++row) prefetch_anywhere(thread.lane, front + row);
    });
#pragma unroll 1
    for (; front < rows.length + reach; front += unrolled) {
#pragma unroll 1
      for (; is_inner && front > reach && front + unrolled < rows.length; front += unrolled)
#pragma unroll
        for (int step = 0; step < unrolled; ++step) inner_step(front + step);
#pragma unroll
      for (int step = 0; step < unrolled; ++step) careful_step(front + step);
    }
  }
};

// A block's warps take tiles that lie below each other. The tiles at the sides take longest, and so come first.
template <int depth, class Part> OX_FN void run_strips(const Part& part, u32 block, Fault& fault) {
  u32 turn = block / u32(part.pass.blocks_down), down = block - turn * u32(part.pass.blocks_down);
  u64 across = (turn + 2 * part.pass.blocks_across - 2) % part.pass.blocks_across;
  Strip<depth, Part> strip(part, u64(down) * (OX_THREADS / 32) + own_thread().warp, across, depth);
  if (strip.rows.length > 0 && strip.warp.runs_here()) strip.run();
  bool counts = strip.counts(threadIdx.x % 32);
  if (counts) fault = strip.warp.own().fault;
  strip.publish(strip.warp.own().totals, block, counts);
}

}  // namespace ox
