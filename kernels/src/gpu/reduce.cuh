// Reductions. `lang/reduce.rs` is the host's copy.

namespace ox {

// `order` is the sign of the comparison that wins, or zero if no comparison of values alone decides.
template <class T> struct Sum {
  static constexpr int order = 0;
  T value = 0;
  OX_FN void add(T other) { value = ox::add(value, other); }
};
// These two keep a NaN, in a form to which a GPU adds a further condition for free.
template <class T> struct Max {
  static constexpr int order = 1;
  T value = lowest<T>();
  OX_FN void add(T other) { value = (value == value) & !(other <= value) ? other : value; }
};
template <class T> struct Min {
  static constexpr int order = -1;
  T value = highest<T>();
  OX_FN void add(T other) { value = (value == value) & !(other >= value) ? other : value; }
};
template <class T> struct Product {
  static constexpr int order = 0;
  T value = 1;
  OX_FN void add(T other) { value = mul(value, other); }
};
template <class T> struct And {
  static constexpr int order = 0;
  T value = true;
  OX_FN void add(T other) { value &= other; }
};
template <class T> struct Or {
  static constexpr int order = 0;
  T value = false;
  OX_FN void add(T other) { value |= other; }
};

template <class Located, bool largest> struct Arg {
  using T = decltype(Located::value_);
  static constexpr int order = 0;
  Located value = {~0ull, largest ? lowest<T>() : highest<T>()};

  OX_FN void add(Located other) {
    T a = value.value_, b = other.value_;
    bool better = (largest ? b > a : b < a) | ((b != b) & (a == a)), tied = (a == b) | ((a != a) & (b != b));
    if (better | (tied & (other.index_ < value.index_))) value = other;
  }
};
template <class Located> using ArgMax = Arg<Located, true>;
template <class Located> using ArgMin = Arg<Located, false>;

// `R` for each element of an array.
template <class R, usize N> struct Elementwise {
  static constexpr int order = 0;
  Array<decltype(R::value), N> value = decltype(value)::filled(R().value);

  OX_FN void add(decltype(value) other) {
#pragma unroll
    for (usize index = 0; index < N; ++index) {
      R element{value.items[index]};
      element.add(other.items[index]);
      value.items[index] = element.value;
    }
  }
};

// Only a reduction that merges by the user's code has a fault.
template <class R> OX_FN auto fault_of(const R& reduction, int) -> decltype(reduction.fault) { return reduction.fault; }
template <class R> OX_FN Fault fault_of(const R&, long) { return {}; }
template <class R> OX_FN Fault fault_of(const R& reduction) { return fault_of(reduction, 0); }

template <class R, class T> OX_FN Unit accumulate_at(R& reduction, T value, usize index) { return reduction.add({index, value}), Unit{}; }
template <class R> OX_FN Unit accumulate(R& reduction, decltype(R::value) value) { return reduction.add(value), Unit{}; }

// Merges over the block's threads, and leaves the result in thread 0. Uses within one block differ in `Site`.
template <int Site, class R> OX_FN void merge_block(R& reduction);

// Merges the results of a launch's blocks, in an order that depends only on how many there are.
template <int Site, class R> OX_FN Fault merge_partials(const decltype(R::value)* partials, u64 blocks, decltype(R::value)* result) {
  R reduction;
  constexpr int in_flight = sizeof(reduction.value) <= 16 ? 8 : 1;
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
  return fault_of(reduction);
}

}  // namespace ox
