// A pass over a 3-D grid. A block streams through the planes of its tile, with `held` rows a warp. A step takes one more
// plane through every sweep, each sweep a radius behind the one before.

namespace ox {

template <int depth, int held, class Part> struct Planes : Sweeper<Part> {
  using Base = Sweeper<Part>;
  using Base::R, Base::V, Base::columns, Base::height, Base::part, Base::reach, Base::rows;
  using Trade = Rims<typename Base::Value, R, V, held>;
  using Plane = typename Trade::Rows;
  static_assert(held * V <= 32, "a thread's marks are one word");
  // Unrolling by the windows' height turns their shift into a renaming of registers. Mirrors and other arrays leave too
  // few for that.
  static constexpr int unrolled = R == 1 && !Part::has_mirror && !Part::has_besides ? height : 1;

  struct Lane {
    Array<Plane, height> windows[depth];
    // The plane that is on its way through the sweeps, and the next one from memory.
    Plane fresh, ahead;
    typename Base::Besides besides[held];
    Array<typename Base::Total, 1> totals[depth];
    Marks<V, held> own, at_edge;
    Fault fault;
  };
  ThreadGroup<Lane, OX_THREADS> group;
  TileSpan planes;

  OX_FN Planes(const Part& part, u64 deep, u64 down, u64 across) : Base(part, down, across, depth), planes(part.pass, 0, deep) {}

  OX_FN int row_of(ThreadIndex thread, int row) const { return thread.warp * held + row - reach; }

  OX_FN void load_ahead(int plane) {
    group.each([&](Lane& me, ThreadIndex thread) {
      i64 z = planes.place(planes.nearest(plane, reach, R));
#pragma unroll
      for (int row = 0; row < held; ++row) me.ahead.items[R + row] = this->template load<false>(thread.lane, row_of(thread, row), z);
    });
  }

  // Of the arrays beside the iterated fields, which each sweep loads anew.
  OX_FN void prefetch(int plane) {
    group.each([&](Lane&, ThreadIndex thread) {
      i64 z = planes.place(planes.nearest(plane, reach - R, 0)), x = columns.place(columns.nearest(this->first_column(thread.lane), reach - R, 0));
#pragma unroll
      for (int row = 0; row < held; ++row) part.prefetch(z, rows.place(rows.nearest(row_of(thread, row), reach - R, 0)), x);
    });
  }

  // Puts mirror images in the fresh plane's halo at one `side` of its rows.
  template <int side> OX_FN void reflect_columns() {
    int first = columns.from_halo(this->first_column(0), side, R);
    if (!Part::has_mirror || (side == 0 ? columns.whole.low_end : columns.whole.high_end) != Span::mirror || first >= R || first <= -32 * V) return;
    group.each([&](Lane& me, ThreadIndex thread) {
#pragma unroll
      for (int n = 0; n < (held + 2 * R) * V * R; ++n) {
        int row = n / (V * R), v = n / R % V, ghost = n % R, distance = side == 0 ? 2 * (R - ghost) - 1 : -2 * ghost - 1;
        auto seen = Base::point_of(group, thread, [&](const Lane& other) { return other.fresh.items[row]; }, v + distance);
        if (first + thread.lane * V + v == ghost) me.fresh.items[row].items[v] = Base::template image<2, side>(seen);
      }
    });
  }

  // Moves a sweep's window on to plane `z`.
  OX_FN void admit_fresh_plane(int sweep, int z, Trade& rims) {
    group.each([&](Lane& me, ThreadIndex thread) {
      // Ahead of the barrier, these loads are all in flight at once.
#pragma unroll
      for (int row = 0; row < held; ++row) me.besides[row] = this->besides(thread.lane, row_of(thread, row), sweep, planes.place(planes.nearest(z, this->margin(sweep), 0)));
      rims.give(me.fresh, thread);
    });
    __syncthreads();
    group.each([&](Lane& me, ThreadIndex thread) {
      rims.take(me.fresh, thread);
      Base::template reflect_own<1>(me.fresh, rows, row_of(thread, 0));
    });
    reflect_columns<0>(), reflect_columns<1>();
    group.each([&](Lane& me, ThreadIndex) {
      Base::admit(me.windows[sweep], me.fresh);
      Base::template reflect_window<0>(me.windows[sweep], planes, z);
    });
  }

  OX_FN void sweep_plane(int sweep, int z) {
    int plane = planes.nearest(z, this->margin(sweep), 0);
    bool idle = (sweep >= int(part.pass.sweeps)) | (plane != z);
    group.each([&](Lane& me, ThreadIndex thread) {
      Marks<V, held> counted = {{!idle & planes.owns(z) ? me.own.words[0] : 0}}, kept = {{idle ? ~0u : me.at_edge.words[0]}};
#pragma unroll
      for (int row = 0; row < held; ++row) {
        Array<typename Base::Line, height * height> lines;
#pragma unroll
        for (int n = 0; n < height * height; ++n) {
          lines.items[n] = Base::line_of(group, thread, [&](const Lane& other) { return other.windows[sweep].items[n / height].items[row + n % height]; });
        }
        auto counts = [&](int v) { return bool(counted.of(row) >> v & 1); };
        me.fresh.items[R + row] = this->swept(lines, me.besides[row], thread.lane, row_of(thread, row), sweep, idle, counts, me.totals[sweep], me.fault, planes.place(plane));
      }
      // Few threads are at an edge, and a branch costs the others less than a choice for each point.
      if (kept.words[0] == 0) return;
      keep_branch();
#pragma unroll
      for (int row = R; row < R + held; ++row) this->restore(me.fresh.items[row], me.windows[sweep].items[R].items[row].items, kept.of(row - R));
    });
  }

  OX_FN void step(int front) {
    // Taking turns between two saves a second barrier.
    __shared__ Trade rims[2];
    group.each([&](Lane& me, ThreadIndex) { me.fresh = me.ahead; });
    load_ahead(front + 1);
    prefetch(front);
#pragma unroll
    for (int sweep = 0; sweep < depth; ++sweep) {
      admit_fresh_plane(sweep, front - (sweep + 1) * R, rims[(front * depth + sweep) & 1]);
      sweep_plane(sweep, front - (sweep + 1) * R);
    }
    if (!planes.owns(front - reach)) return;
    group.each([&](Lane& me, ThreadIndex thread) {
#pragma unroll
      for (int row = 0; row < held; ++row) this->store(thread.lane, row_of(thread, row), me.fresh.items[R + row], planes.first + front - reach);
    });
  }

  OX_FN void run() {
    int front = planes.nearest(-reach, reach, R);
    load_ahead(front);
    group.each([&](Lane& me, ThreadIndex thread) {
      me.own = me.own.from([&](int row) { return this->own_points(thread.lane, row_of(thread, row)); });
      me.at_edge = me.at_edge.from([&](int row) { return this->edge_points(thread.lane, row_of(thread, row)); });
    });
#pragma unroll 1
    for (; front < planes.length + reach; front += unrolled)
#pragma unroll
      for (int n = 0; n < unrolled; ++n) step(front + n);
  }
};

// Neighbouring tiles run at the same time, and so share their margins in L2.
template <int depth, int held, class Part> OX_FN void run_planes(const Part& part, u32 block, Fault& fault) {
  u32 line = block / u32(part.pass.blocks_across), deep = line / u32(part.pass.blocks_down);
  Planes<depth, held, Part> tile(part, deep, line - deep * u32(part.pass.blocks_down), block - line * u32(part.pass.blocks_across));
  if (tile.group.runs_here()) tile.run();
  fault = tile.group.own().fault;
  tile.publish(tile.group.own().totals, block, true);
}

}  // namespace ox
