// Checking an index once for a whole loop. The macros' `analysis/bounds.rs` says which can be.

namespace ox {

// `first + k * slope` in iteration `k`, wrapping as the index itself does.
struct Linear { u64 first, slope; };
// An index that a user's operators work out, which need not be linear.
struct Unknown {};

OX_FN Linear linear(usize value, u64 slope) { return {value, slope}; }
template <class T> OX_FN Unknown linear(const T&, u64) { return {}; }

#define OX_LINEAR(name, slope) \
  template <bool is_built_in, class A, class B> OX_FN auto linear_##name(A a, B b) { \
    if constexpr (is_built_in && sizeof a + sizeof b == 2 * sizeof(Linear)) return Linear{name(a.first, b.first), slope}; \
    else return Unknown{}; \
  }
OX_LINEAR(add, a.slope + b.slope) OX_LINEAR(sub, a.slope - b.slope)
// One of the slopes is zero.
OX_LINEAR(mul, a.first * b.slope + a.slope * b.first)

// Raises the fault that the first index out of range would, among `count`, which is not zero.
OX_FN void check(Linear index, u64 count, usize length, Fault& fault) {
  fault.below(index.first, length);
  bool falls = i64(index.slope) < 0;
  u64 step = falls ? -index.slope : index.slope, room = falls ? index.first : length - 1 - index.first;
  bool overflows = (step | (count - 1)) >> 32 != 0 && __umul64hi(step, count - 1) != 0;
  if (overflows | (step * (count - 1) > room))
    fault.raise(Fault::out_of_range, index.first + (room / step + 1) * index.slope, length);
}

// The loop stops on a fault before it starts, so with a `Proof` it needs no checks of its own.
struct Proof {};

OX_FN bool is_proof(Proof) { return true; }
OX_FN bool is_proof(Unknown) { return false; }
template <class... Outcomes> OX_FN bool skips_checks(Outcomes... outcomes) { return (is_proof(outcomes) || ...); }

template <class A, class... Indices> OX_FN Unknown prove(const A&, u64, Fault&, Indices...) { return {}; }
template <class A, class I> OX_FN decltype(auto) element(A&& array, I index, Unknown, Fault& fault) { return ((A&&)array).at(index, fault); }
template <class A, class I> OX_FN decltype(auto) element(A&& array, I index, Proof, Fault&) { return array.unchecked(index); }

}  // namespace ox
