// Kernel parameters, and how a thread finds its points. `source.rs` writes the code that uses these.

namespace ox {

// Along the planes, rows and columns of a grid.
using Axes = Array<i64, 3>;

OX_FN Axes moved(Axes point, int axis, i64 distance) { return point.items[axis] += distance, point; }

OX_FN i64 offset_of(Axes point, Axes strides) {
  return point.items[0] * strides.items[0] + point.items[1] * strides.items[1] + point.items[2] * strides.items[2];
}
template <class T> OX_FN T* locate(T* first, Axes strides, Axes point) { return first + offset_of(point, strides); }

// Hides how a number was worked out, so that the compiler uses it as it is and does not redo the sum.
OX_FN i64 settled(i64 value);

// `V` adjacent elements, moved in one instruction.
template <class T, int V> struct alignas(V == 1 ? alignof(T) : V * sizeof(T)) Vector { T items[V]; };

// Loads, in one instruction, memory that no thread of this kernel writes. With `once`, it is the first
// to leave the caches.
template <bool once, class T> OX_FN T load(const T* from);

// The neighbours of point `lane` in the aligned group of `V` that lies at `group` from `first`. Offsets
// are added up before they meet the strides, so that two points find a shared neighbour at an address
// that the compiler can see is the same.
template <class T, int D, i64 R, int V> struct Near {
  const T* first;
  Axes group;
  int lane;
  Axes strides;

  OX_FN T at(Array<isize, D> offsets, Fault& fault) const {
    Axes place = group;
#pragma unroll
    for (int axis = 0; axis < D; ++axis) {
      i64& offset = offsets.items[axis];
      if (offset < -R || offset > R) fault.raise(Fault::beyond_radius, offset, R), offset = 0;
      if (axis < D - 1) place.items[3 - D + axis] += offset;
    }
    const T* row = first + settled(offset_of(place, strides));
    i64 column = lane + offsets.items[D - 1];
    if (V == 1 || column < 0 || column >= V) return row[column * strides.items[2]];
    // The group's points then share one wide load of this row.
    Vector<T, V> whole = load<false>((const Vector<T, V>*)row);
    T value = whole.items[0];
#pragma unroll
    for (int other = 1; other < V; ++other) value = other == column ? whole.items[other] : value;
    return value;
  }
};

template <class T> struct Table {
  const T* first;
  usize length;

  OX_FN T at(usize index, Fault& fault) const { return fault.below(index, length) ? first[index] : T{}; }
};
template <class T> OX_FN usize len(const Table<T>& table) { return table.length; }

template <int D> OX_FN Array<usize, D> global_index(Axes origin, Axes point, int lane) {
  Array<usize, D> index;
#pragma unroll
  for (int axis = 0; axis < D; ++axis) index.items[axis] = add(origin.items[3 - D + axis], point.items[3 - D + axis]);
  index.items[D - 1] += lane;
  return index;
}

// `order` is the sign of the comparison that wins, or zero if the result depends on the order of merging.
template <class T> struct Sum {
  static constexpr int order = 0;
  T value = 0;
  OX_FN void add(T other) { value = ox::add(value, other); }
};
template <class T> struct Max {
  static constexpr int order = 1;
  T value = lowest<T>();
  OX_FN void add(T other) { value = (other > value) | (other != other) ? other : value; }
};
template <class T> struct Min {
  static constexpr int order = -1;
  T value = highest<T>();
  OX_FN void add(T other) { value = (other < value) | (other != other) ? other : value; }
};
template <class R> OX_FN Unit accumulate(R& reduction, decltype(R::value) value) { return reduction.add(value), Unit{}; }

// Merges over the block's threads, and leaves the result in thread 0. Uses within one block differ in `Site`.
template <int Site, class R> OX_FN void merge_block(R& reduction);

// Merges the results of a launch's blocks, in an order that depends only on how many there are.
template <int Site, class R> OX_FN void merge_partials(const decltype(R::value)* partials, u64 blocks, decltype(R::value)* result) {
  R reduction;
  constexpr int in_flight = 8;
#pragma unroll 1
  for (u64 first = threadIdx.x; first < blocks; first += in_flight * OX_THREADS) {
    R loaded[in_flight];
#pragma unroll
    for (int n = 0; n < in_flight; ++n)
      if (first + n * OX_THREADS < blocks) loaded[n].value = partials[first + n * OX_THREADS];
#pragma unroll
    for (int n = 0; n < in_flight; ++n) reduction.add(loaded[n].value);
  }
  merge_block<Site>(reduction);
  if (threadIdx.x == 0) *result = reduction.value;
}

// Lets the compiler fold a row's offsets into its load instructions.
OX_FN Axes dense(Axes strides) { return {{strides.items[0], strides.items[1], 1}}; }

// How blocks and threads cover a launch. `Schedule::words` writes this.
struct Geometry {
  Axes extent;
  Axes block_span, thread_span;
  // The number of blocks, and the base-2 logarithm of a block's threads, along rows and columns.
  u64 blocks_y, blocks_x, shift_y, shift_x;
  u64 repeat;

  OX_FN Axes first_point(u32 block) const {
    u32 thread = threadIdx.x, line = block / u32(blocks_x), plane = line / u32(blocks_y);
    u32 blocks[] = {plane, line - plane * u32(blocks_y), block - line * u32(blocks_x)};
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
OX_FN void cover(const Part& part, u32 block, Fault& fault, Reductions&... reductions) {
  const Geometry& geometry = part.geometry;
  i64 step = axis == 2 ? i64(1u << u32(geometry.shift_x)) * V : 1;
  Axes at = geometry.first_point(block);
#pragma unroll 1
  for (u64 round = 0; round < (repeats ? geometry.repeat : 1); ++round, at = moved(at, axis, U * step)) {
    if (geometry.contains(moved(moved(at, axis, (U - 1) * step), 2, V - 1))) {
      part.template points<U, V>(at, step, fault, reductions...);
    } else {
      if constexpr (U * V > 1) {
#pragma unroll 1
        for (int n = 0; n < U * V; ++n) {
          Axes point = moved(moved(at, axis, n / V * step), 2, n % V);
          if (geometry.contains(point)) part.template points<1, 1>(point, step, fault, reductions...);
        }
      }
      break;
    }
  }
}

// Where the first fault goes. The record is in host memory, so that looking at it costs no transfer.
struct FaultSink {
  u32* claimed;
  volatile u64* record;

  OX_FN void report(const Fault& fault, u64 kernel, u64 position) const {
    if (!fault || atomicExch(claimed, 1u) != 0) return;
    record[0] = fault.kind, record[1] = fault.value, record[2] = fault.limit, record[3] = kernel, record[4] = position;
  }
};

}  // namespace ox
