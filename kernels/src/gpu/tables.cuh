// The parameters that a body indexes itself: tables, blocks, scatters and rows.

namespace ox {

template <class T> struct Table {
  const T* first;
  usize length;
  // Whether it is a `Known::CompactTable`, or one of `Known::ShortRows`. Both are constants.
  bool is_compact = false, has_known_length = false;

  // A compact table's last element stands in for one that is not there. So its loads have no condition, and overlap.
  OX_FN T at(usize index, Fault& fault) const {
    if (!is_compact) return fault.below(index, length) ? first[index] : T{};
    u32 last = u32(length) - 1;
    fault.raise(Fault::out_of_range, index, length, (u32(index) > last) | (u32(index >> 32) != 0));
    return unchecked(min(u32(index), last));
  }
  OX_FN T at(Array<usize, 1> index, Fault& fault) const { return at(index.items[0], fault); }
  OX_FN T at_if_live(usize index, Fault& fault) const { return load_if(fault.below(index, length) & fault.is_live, first + index); }
  OX_FN T unchecked(usize index) const {
    struct alignas(T) alignas(sizeof(T) % 16 == 0 ? 16 : sizeof(T) & -sizeof(T)) Wide { T element; };
    if (!is_compact) return first[index];
    Wide wide = ((const Wide*)first)[index];
    return wide.element;
  }
  OX_FN T unchecked(Array<usize, 1> index) const { return unchecked(index.items[0]); }
};

// `param/table.rs` writes this.
template <class T> struct PassedTable {
  const T* first;
  usize length;

  OX_FN Table<T> table() const { return {first, length}; }
};

template <class T> OX_FN Table<T> compact(Table<T> table) { return {table.first, u32(table.length), true}; }
template <class Other> OX_FN Other compact(Other other) { return other; }

template <class T> OX_FN usize len(const Table<T>& table) { return table.length; }
template <class T> OX_FN Array<usize, 1> shape(const Table<T>& table) { return {{table.length}}; }
template <class T> OX_FN Proof prove(const Table<T>& table, u64 count, Fault& fault, Linear index) {
  return check(index, count, table.length, fault), Proof{};
}

// A box of elements. If it is `dense`, its last stride is one.
template <class T, int D, bool dense> struct Box {
  T* first;
  Array<usize, D> lengths;
  Array<i64, D> strides;

  OX_FN bool contains(Array<usize, D> index, Fault& fault) const {
    bool inside = true;
#pragma unroll
    for (int axis = 0; axis < D; ++axis) inside &= fault.below(index.items[axis], lengths.items[axis]);
    return inside;
  }
  OX_FN T& unchecked(Array<usize, D> index) const {
    i64 offset = 0;
#pragma unroll
    for (int axis = 0; axis < D; ++axis) offset += i64(index.items[axis]) * (dense && axis == D - 1 ? 1 : strides.items[axis]);
    return first[offset];
  }
  OX_FN T& unchecked(usize index) const { return unchecked(array(index)); }

  OX_FN T at(Array<usize, D> index, Fault& fault) const { return contains(index, fault) ? unchecked(index) : T{}; }
  OX_FN T at(usize index, Fault& fault) const { return at(array(index), fault); }
};

template <class T, int D> using Grid = Box<T, D, true>;

// One that is not `const` may be written, and is not empty. After a fault, its first element stands in.
template <class T, int D> struct Block : Box<T, D, false> {
  using Box<T, D, false>::at;
  OX_FN T& at(Array<usize, D> index, Fault& fault) { return this->unchecked(this->contains(index, fault) ? index : Array<usize, D>{}); }
  OX_FN T& at(usize index, Fault& fault) { return at(array(index), fault); }
};

template <class T, int D, bool dense> OX_FN Array<usize, D> shape(const Box<T, D, dense>& box) { return box.lengths; }
template <class T, int D, bool dense> OX_FN usize len(const Box<T, D, dense>& box) {
  usize points = 1;
#pragma unroll
  for (int axis = 0; axis < D; ++axis) points *= box.lengths.items[axis];
  return points;
}

template <class Array, class... More> OX_FN Proof prove_axes(const Array& box, u64 count, Fault& fault, More... indices) {
  int axis = 0;
  return (check(indices, count, box.lengths.items[axis++], fault), ...), Proof{};
}
#define OX_PROVE(A) \
  template <class T> OX_FN Proof prove(const A<T, 1>& a, u64 n, Fault& fault, Linear i) { return prove_axes(a, n, fault, i); } \
  template <class T> OX_FN Proof prove(const A<T, 2>& a, u64 n, Fault& fault, Linear i, Linear j) { return prove_axes(a, n, fault, i, j); } \
  template <class T> OX_FN Proof prove(const A<T, 3>& a, u64 n, Fault& fault, Linear i, Linear j, Linear k) { return prove_axes(a, n, fault, i, j, k); }
OX_PROVE(Grid) OX_PROVE(Block)

// The blocks of a launch. `param/block.rs` writes this.
template <class T, int D> struct Blocks {
  T* first;
  Axes steps;
  Array<usize, D> whole;
  Array<i64, D> strides;
  Array<usize, D> left, used;

  OX_FN Block<T, D> of(Axes point) const {
    Block<T, D> block = {{locate(first, steps, point), whole, strides}};
#pragma unroll
    for (int axis = 0; axis < D; ++axis)
      block.lengths.items[axis] = min(whole.items[axis], left.items[axis] - point.items[3 - D + axis] * used.items[axis]);
    return block;
  }
};

template <class T> struct Scattered {
  T* first;
  i64 stride;
  const void* indices;
  u64 index_bytes;

  OX_FN T& of(i64 point) const { return first[stride * i64(index_bytes == 4 ? ((const u32*)indices)[point] : ((const u64*)indices)[point])]; }
};

template <class T> struct Rows {
  PassedTable<T> values;
  i64 stride;
  const void* offsets;
  // The bytes of an offset, or zero if the rows are dense.
  u64 width;

  OX_FN Table<T> short_row(i64 number, usize length) const { return {values.first + number * stride, length, false, true}; }
  OX_FN Table<T> row(i64 number, Fault& fault) const {
    if (width == 0) return {values.first + number * stride, values.length};
    auto offset = [&](i64 at) -> u64 { return width == 4 ? ((const u32*)offsets)[at] : ((const u64*)offsets)[at]; };
    u64 start = offset(number), end = offset(number + 1);
    if (start > end || end > values.length) fault.raise(Fault::bad_offsets, start, end), start = end = 0;
    return {values.first + start, end - start};
  }
};

// The reduction `R` of a number, or of each in an array.
template <template <class> class R, class T> struct Reducing { using type = R<T>; };
template <template <class> class R, class T, usize N> struct Reducing<R, Array<T, N>> {
  using type = Elementwise<typename Reducing<R, T>::type, N>;
};

template <template <class> class R, class E, class Term> OX_FN auto along(Table<E> row, Fault& fault, Term term) {
  // Within the closure each thread is on its own, so a nested loop is not shared again.
  u32 team = fault.team;
  fault.team = 1;
  bool is_short = row.has_known_length && row.length <= team;
  auto total = merge_team<typename Reducing<R, decltype(term(usize(0)))>::type>(team, row.length, fault, term, is_short);
  fault.team = team;
  return total;
}
#define OX_ALONG(name, R) \
  template <class E, class Term> OX_FN auto name(Table<E> row, Term term, Fault& fault) { return along<R>(row, fault, term); }
OX_ALONG(row_sum, Sum) OX_ALONG(row_product, Product) OX_ALONG(row_max, Max) OX_ALONG(row_min, Min)

}  // namespace ox
