// A pass in a GPU's registers. `launch/pass.rs` says what a pass is.
//
// A warp spans a tile's width, with `V` adjacent columns a lane, and lanes get their side neighbours by shuffle. The
// outer columns go wrong at a radius a sweep, so tiles overlap by that margin. The assembler drops the registers and
// shuffles of neighbours that the kernel never reads. This is what `strips.cuh`, `resident.cuh` and `planes.cuh` share.

namespace ox {

// The grid along one axis, counted from the launch's first point. `PassConfig::words` writes these two.
struct Span {
  enum End : u64 { fixed, mirror, periodic };
  i64 extent, low, high;
  End low_end, high_end;
  i64 period;

  OX_FN usize index(i64 origin, i64 point) const {
    i64 index = origin + point;
    return index < 0 ? index + period : index >= period ? index - period : index;
  }
};

struct Pass {
  Span spans[3];
  Axes tile;
  u64 blocks, blocks_down, blocks_across, depth, sweeps;
};

// A `Span`, counted from a tile's first point.
struct TileSpan {
  const Span& whole;
  i64 first;
  int length, low, high;
  // `low` and `high`, but far away if the axis wraps.
  int low_limit, high_limit;

  // The tile of this `number` along an axis.
  OX_FN TileSpan(const Pass& pass, int axis, u64 number) : whole(pass.spans[axis]), first(number * pass.tile.items[axis]) {
    constexpr i64 far = 1 << 30;
    length = clamp(whole.extent - first, i64(0), pass.tile.items[axis]), low = clamp(whole.low - first, -far, far), high = clamp(whole.high - first, -far, far);
    low_limit = wraps() ? -far : low, high_limit = wraps() ? far : high;
  }
  OX_FN bool wraps() const { return whole.low_end == Span::periodic; }
  OX_FN bool owns(int point) const { return u32(point) < u32(length); }
  OX_FN bool has(int point) const { return (point >= low_limit) & (point < high_limit); }

  // How far a point lies from the start of the halo at one `side`, which is `width` wide.
  OX_FN int from_halo(int point, int side, int width) const { return point - (side == 0 ? low_limit - width : high_limit); }

  // The nearest point that is within `reach` of the tile, and within `halo` of the grid.
  OX_FN int nearest(int point, int reach, int halo) const {
    return min(max(point, max(-reach, low_limit - halo)), min(length + reach, high_limit + halo) - 1);
  }

  // Where the arrays hold a point.
  OX_FN i64 place(int point) const {
    i64 around = wraps() ? whole.high - whole.low : 0;
    return first + point + (point < low ? around : point >= high ? -around : 0);
  }
};

// All that lies within `R` of a point, in C order.
template <class Value, int D, int R> using Around = Array<Value, (2 * R + 1) * (2 * R + 1) * (D == 3 ? 2 * R + 1 : 1)>;

// One field of that, as a `Near` of some `radius` up to `R`.
template <class Value, int D, int R, i64 radius> struct Held {
  const Around<Value, D, R>* values;
  int field;

  OX_FN auto at(Array<isize, D> offsets, Fault& fault) const {
    i64 place = 0;
#pragma unroll
    for (i64 offset : offsets.items) {
      if (offset < -radius || offset > radius) fault.raise(Fault::beyond_radius, offset, radius), offset = 0;
      place = place * (2 * R + 1) + R + offset;
    }
    return values->items[place].items[field];
  }
};

// The elements that one instruction moves, of `V` adjacent ones. `passes.rs` checks their alignment by the same rule.
template <class T, int V, bool aligned>
constexpr int at_once = !aligned || sizeof(T) > 8 || (sizeof(T) & (sizeof(T) - 1)) ? 1 : V * sizeof(T) < 16 ? V : 16 / sizeof(T);

template <int V, bool aligned, class T> OX_FN Array<T, V> load_run(const T* from) {
  constexpr int W = at_once<T, V, aligned>;
  Array<T, V> run;
#pragma unroll
  for (int v = 0; v < V; v += W) {
    Packet<T, W> part = load<false>((const Packet<T, W>*)(from + v));
#pragma unroll
    for (int w = 0; w < W; ++w) run.items[v + w] = part.items[w];
  }
  return run;
}

// `V` adjacent points, each with its element of all `N` fields.
template <int V, bool aligned, class T, usize N> OX_FN Array<Array<T, N>, V> load_fields(Array<const T*, N> from) {
  Array<Array<T, N>, V> points;
#pragma unroll
  for (int field = 0; field < N; ++field) {
    Array<T, V> run = load_run<V, aligned>(from.items[field]);
#pragma unroll
    for (int v = 0; v < V; ++v) points.items[v].items[field] = run.items[v];
  }
  return points;
}

template <bool aligned, class T, usize N, usize V> OX_FN void store_fields(Array<T*, N> to, Array<Array<T, N>, V> points) {
  constexpr int W = at_once<T, V, aligned>;
#pragma unroll
  for (int n = 0; n < N * V; n += W) {
    Packet<T, W> part;
#pragma unroll
    for (int w = 0; w < W; ++w) part.items[w] = points.items[n % V + w].items[n / V];
    *(Packet<T, W>*)(to.items[n / V] + n % V) = part;
  }
}

// Sweeps a tile's rows one after another. Points that have gone wrong still run the kernel, to no effect, unless it is
// `guarded` because they could hang it. `z` is a plane's place in the arrays.
template <class Part> struct Sweeper {
  using Value = typename Part::Value;
  using Total = typename Part::Total;
  static constexpr int R = Part::radius, V = Part::lane_points, height = 2 * R + 1;
  static constexpr u32 all_points = (1u << V) - 1;
  // A lane's points of one row, and those with their side neighbours.
  using Run = Array<Value, V>;
  using Line = Array<Value, V + 2 * R>;
  using Besides = Array<typename Part::template Beside<1>, V>;
  // What a row's sweep reads of one plane, top row first.
  using Window = Array<Line, height>;

  const Part& part;
  TileSpan rows, columns;
  int reach;

  OX_FN Sweeper(const Part& part, u64 down, u64 across, int depth)
      : part(part), rows(part.pass, 1, down), columns(part.pass, 2, across), reach(depth * R) {}

  OX_FN int first_column(int lane) const { return lane * V - (reach + V - 1) / V * V; }
  // Whether any of a lane's points are the tile's own.
  OX_FN bool counts(int lane) const { return columns.owns(first_column(lane)); }
  // How far beyond the tile a sweep runs the kernel.
  OX_FN int margin(int sweep) const { return reach - (Part::guarded ? sweep + 1 : 1) * R; }

  // A point of the row that `read` finds in each lane. Its `column` counts from this lane's first.
  template <class Group, class Read> static OX_FN Value point_of(const Group& group, ThreadIndex thread, Read read, int column) {
    int distance = (column + 32 * V) / V - 32;
    return group.beside(thread, distance, [&](const auto& other) { return read(other).items[column - distance * V]; });
  }

  template <class Group, class Read> static OX_FN Line line_of(const Group& group, ThreadIndex thread, Read read) {
    Line line;
#pragma unroll
    for (int column = -R; column < V + R; ++column) line.items[R + column] = point_of(group, thread, read, column);
    return line;
  }

  // Moves a window of rows or planes on by one.
  template <class Layer> static OX_FN void admit(Array<Layer, height>& window, const Layer& newest) {
#pragma unroll
    for (int layer = 0; layer + 1 < height; ++layer) window.items[layer] = window.items[layer + 1];
    window.items[2 * R] = newest;
  }

  // Of point `v` in the middle row of the `lines`, which are those of each plane in turn.
  template <usize count> static OX_FN Array<Value, count * height> around(const Array<Line, count>& lines, int v) {
    Array<Value, count * height> values;
#pragma unroll
    for (int n = 0; n < count * height; ++n) values.items[n] = lines.items[n / height].items[v + n % height];
    return values;
  }

  // Whether a lane's points all lie in the arrays, side by side.
  OX_FN bool is_whole(int lane) const {
    int x = first_column(lane);
    return x >= max(-reach, columns.low) && x + V <= min(columns.length + reach, columns.high);
  }

  template <bool whole> OX_FN Run load(int lane, int row, i64 z = 0) const {
    i64 y = rows.place(rows.nearest(row, reach, R));
    if constexpr (whole) return load_fields<V, Part::aligned>(part.now(z, y, columns.first + first_column(lane)));
    Run run;
#pragma unroll
    for (int v = 0; v < V; ++v) run.items[v] = load_fields<1, false>(part.now(z, y, columns.place(columns.nearest(first_column(lane) + v, reach, R)))).items[0];
    return run;
  }

  OX_FN void store(int lane, int y, Run run, i64 z = 0) const {
    int x = first_column(lane);
    if (!rows.owns(y) | !columns.owns(x)) return;
    if (columns.owns(x + V - 1)) return store_fields<Part::aligned>(part.next(z, rows.first + y, columns.first + x), run);
#pragma unroll
    for (int v = 0; v + 1 < V; ++v)
      if (columns.owns(x + v)) store_fields<false>(part.next(z, rows.first + y, columns.first + x + v), Array<Value, 1>{{run.items[v]}});
  }

  // What a mirror at one `side` of an axis shows of a point, or of an array of them.
  template <int axis, int side> static OX_FN Value image(const Value& value) { return Part::template image<axis, side>(value); }
  template <int axis, int side, class Item, usize N> static OX_FN Array<Item, N> image(Array<Item, N> array) {
#pragma unroll
    for (Item& item : array.items) item = image<axis, side>(item);
    return array;
  }

  // Puts mirror images in the halo of a thread's own points along an axis, which start at `first` and have `R` more on
  // either side. It fixes what those points read, and has the images of those.
  template <int axis, class Item, usize N> static OX_FN void reflect_own(Array<Item, N>& items, const TileSpan& span, int first) {
    constexpr int own = N - 2 * R;
    if constexpr (Part::has_mirror) {
      int low = span.whole.low_end == Span::mirror ? span.low - first : own;
      int high = span.whole.high_end == Span::mirror ? span.high - first : 0;
      if ((low > -R && low < own) || (high > 0 && high < own + R)) {
#pragma unroll
        for (int k = 0; k < R; ++k) {
#pragma unroll
          for (int edge = 1 - R + k; edge < own; ++edge)
            if (low == edge) items.items[R + edge - 1 - k] = image<axis, 0>(items.items[R + edge + k]);
#pragma unroll
          for (int edge = 1; edge < own + R - k; ++edge)
            if (high == edge) items.items[R + edge + k] = image<axis, 1>(items.items[R + edge - 1 - k]);
        }
      }
    }
  }

  // Puts mirror images in a window whose middle has just moved on to layer `at`.
  template <int axis, class Layer> static OX_FN void reflect_window(Array<Layer, height>& window, const TileSpan& span, int at) {
    if constexpr (Part::has_mirror) {
#pragma unroll
      for (int k = 0; k < R; ++k) {
        if (span.whole.low_end == Span::mirror && at == span.low) window.items[R - 1 - k] = image<axis, 0>(window.items[R + k]);
        if (span.whole.high_end == Span::mirror && at + R == span.high + k) window.items[2 * R] = image<axis, 1>(window.items[2 * R - 1 - 2 * k]);
      }
    }
  }

  // Both, for a window that has just moved down to row `y`.
  OX_FN void reflect(Window& window, int lane, int y) const {
    reflect_own<2>(window.items[2 * R], columns, first_column(lane));
    reflect_window<1>(window, rows, y);
  }

  // What a lane's points of row `y` read of the arrays beside the iterated fields, at their own places.
  OX_FN Besides besides(int lane, int y, int sweep, i64 z = 0) const {
    Besides values;
#pragma unroll
    for (int v = 0; v < V; ++v)
      values.items[v] = part.template beside<1>(z, rows.place(rows.nearest(y, margin(sweep), 0)), columns.place(columns.nearest(first_column(lane) + v, margin(sweep), 0)));
    return values;
  }

  // A bit for each of a lane's points of row `y`, set if it is the tile's own.
  OX_FN u32 own_points(int lane, int y) const {
    return bits_of(lane, [&](int x) { return columns.owns(x); }) * rows.owns(y);
  }
  // Likewise for those beyond the grid, which a fixed edge keeps as they are.
  OX_FN u32 edge_points(int lane, int y) const {
    return bits_of(lane, [&](int x) { return columns.has(x); }) * rows.has(y) ^ all_points;
  }
  template <class Test> OX_FN u32 bits_of(int lane, Test test) const {
    u32 bits = 0;
#pragma unroll
    for (int v = 0; v < V; ++v) bits |= u32(test(first_column(lane) + v)) << v;
    return bits;
  }

  // Row `y` after a sweep, but for the points to `restore`. A point that `counts` adds to the totals, which columns
  // take in turn, and has faults if its column is the tile's own.
  template <usize count, usize chains, class Counts>
  OX_FN Run swept(const Array<Line, count>& lines, const Besides& besides, int lane, int y, int sweep, bool idle, Counts counts, Array<Total, chains>& totals, Fault& fault, i64 z = 0) const {
    int row = rows.nearest(y, margin(sweep), 0);
    Run run = {};
#pragma unroll
    for (int v = 0; v < V; ++v) {
      int x = first_column(lane) + v, column = columns.nearest(x, margin(sweep), 0);
      if (Part::guarded && (idle | (row != y) | (column != x))) continue;
      Total total = totals.items[v % chains];
      Fault point_fault = fault;
      auto near = [&](int) { return around(lines, v); };
      run.items[v] = part.template points<1>(near, besides.items[v], z, rows.place(row), columns.place(column), sweep, point_fault, total).items[0];
      if (counts(v)) totals.items[v % chains] = total;
      if (counts(v) & columns.owns(x)) fault = point_fault;
    }
    return run;
  }

  // Gives some `points` of a run back their `old` values.
  static OX_FN void restore(Run& run, const Value* old, u32 points) {
#pragma unroll
    for (int v = 0; v < V; ++v)
      if (points >> v & 1) run.items[v] = old[v];
  }

  // Leaves the block's result of each sweep, from the threads whose `totals` count.
  template <int depth, int sweep = 0> OX_FN void publish(const Array<Total, 1> (&totals)[depth], u32 block, bool counts) const {
    if constexpr (Part::is_monitored && sweep < depth) {
      Total total = counts ? totals[sweep].items[0] : Total();
      merge_block<sweep>(total);
      if (threadIdx.x == 0) part.partial(sweep, block) = total.value;
      publish<depth, sweep + 1>(totals, block, counts);
    }
  }
};

// A bit for each of a thread's points in `held` rows. A GPU unpacks seven at once, where it would compare for each.
template <int V, int held> struct Marks {
  static constexpr int rows_a_word = 32 / V;
  u32 words[(held + rows_a_word - 1) / rows_a_word];

  template <class OfRow> static OX_FN Marks from(OfRow of_row) {
    Marks marks = {};
#pragma unroll
    for (int row = 0; row < held; ++row) marks.words[row / rows_a_word] |= of_row(row) << row % rows_a_word * V;
    return marks;
  }

  // Those of one row, in the lowest bits.
  OX_FN u32 of(int row) const { return words[row / rows_a_word] >> row % rows_a_word * V; }

  // Keeps the compiler from unpacking them all ahead of a loop, into more flags than it has.
  OX_FN void keep_packed() {
#pragma unroll
    for (u32& word : words) asm volatile("" : "+r"(word));
  }
};

// Where a block's warps, which lie below each other with `held` rows each, trade their first rows and their last. Lanes
// are side by side, to keep clear of bank conflicts.
template <class Value, int R, int V, int held> struct Rims {
  static constexpr int warps = OX_THREADS / 32;
  // From the `R` rows above a warp's own to the `R` below.
  using Rows = Array<Array<Value, V>, held + 2 * R>;
  Value items[warps][2 * R + !R][V][32];

  OX_FN void give(const Rows& rows, ThreadIndex thread) {
#pragma unroll
    for (int n = 0; n < 2 * R * V; ++n) items[thread.warp][n / V][n % V][thread.lane] = rows.items[n / V + (n / V < R ? R : held - R)].items[n % V];
  }

  OX_FN void take(Rows& rows, ThreadIndex thread) const {
    int above = max(thread.warp - 1, 0), below = min(thread.warp + 1, warps - 1);
#pragma unroll
    for (int n = 0; n < R * V; ++n) {
      rows.items[n / V].items[n % V] = items[above][R + n / V][n % V][thread.lane];
      rows.items[R + held + n / V].items[n % V] = items[below][n / V][n % V][thread.lane];
    }
  }
};

// Merges the blocks' results, with a team for each sweep. The next pass waits for this, so many loads are in flight.
template <class R> OX_FN void merge_sweeps(const decltype(R::value)* partials, u64 blocks, u64 sweeps, decltype(R::value)* results) {
  constexpr u32 team = 16, in_flight = 10;
  for (u64 sweep = threadIdx.x / team; sweep < sweeps; sweep += OX_THREADS / team) {
    Fault none = {};
    auto total = merge_team<R>(team, (blocks + in_flight - 1) / in_flight, none, [&](usize run) {
      R loaded[in_flight], merged;
#pragma unroll
      for (u32 n = 0; n < in_flight; ++n)
        if (run * in_flight + n < blocks) loaded[n].value = partials[sweep * blocks + run * in_flight + n];
#pragma unroll
      for (const R& each : loaded) merged.add(each.value);
      return merged.value;
    });
    if (is_leader(team)) results[sweep] = total;
  }
}

}  // namespace ox
