// The operators and methods of kernel code, with Rust's meaning. `lang/ops.rs` is the host's copy.
// Each returns exactly the type that Rust would, and operands of unlike types do not compile.

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using isize = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using usize = unsigned long long;
using f32 = float;
using f64 = double;

#define OX_OUT_OF_LINE static __attribute__((noinline))
#ifndef OX_LAMBDA
#define OX_LAMBDA __attribute__((always_inline))
#endif

namespace ox {

// What a thread carries through a kernel's calls: its first fault, and the size of its team. The kinds
// are numbered as `decode_fault` reads them, but for `teammate`, which stops a thread and is not reported.
struct Fault {
  enum Kind : u32 { out_of_range = 1, beyond_radius, bad_offsets, division_by_zero, same_colour, assertion, teammate };
  // A kernel that can have no other kind needs no register for it.
  Kind kind = out_of_range;
  u64 value, limit;
  u32 team = 1;
  // False within an arm of a branch that is run without being taken. Nothing there may have an effect.
  bool is_live = true;
  // Not zero if there is one. Only this steers the code, so the rest costs nothing unless it is reported.
  u32 raised = 0;
  // See `reruns.cuh`.
  enum Run : u8 { only_run, first_run, second_run } run = only_run;

  OX_FN Fault fresh(Run new_run) const { return {out_of_range, 0, 0, team, true, 0, new_run}; }
  OX_FN explicit operator bool() const { return (raised != 0) | !is_live; }
  // It has no branch, which would part the loads around it.
  OX_FN void raise(Kind new_kind, u64 new_value, u64 new_limit, bool condition = true) {
    bool is_first = condition & (raised == 0) & is_live;
    // Where the details count, `is_first` is at hand anyway.
    raised = run != only_run ? raised | (condition & is_live) : is_first ? 1 : raised;
    kind = is_first ? new_kind : kind, value = is_first ? new_value : value, limit = is_first ? new_limit : limit;
  }
  OX_FN bool below(usize index, usize length) {
    raise(out_of_range, index, length, index >= length);
    return index < length;
  }
};

template <class T> OX_FN void assign_if_live(T& place, T value, const Fault& fault) { place = fault.is_live ? value : place; }
// `at`, or for what lies in memory its `at_if_live`, which needs no branch.
template <class A, class I> OX_FN auto read_at(A&& array, const I& index, Fault& fault, int) -> decltype(array.at_if_live(index, fault)) { return array.at_if_live(index, fault); }
template <class A, class I> OX_FN decltype(auto) read_at(A&& array, const I& index, Fault& fault, long) { return ((A&&)array).at(index, fault); }
template <class A, class I> OX_FN decltype(auto) at_if_live(A&& array, const I& index, Fault& fault) { return read_at((A&&)array, index, fault, 0); }

struct Unit {};
template <class A, class B> struct Tuple2 { A _0; B _1; };
template <class A, class B, class C> struct Tuple3 { A _0; B _1; C _2; };
template <class A, class B, class C, class D> struct Tuple4 { A _0; B _1; C _2; D _3; };
OX_FN Unit tuple() { return {}; }
template <class A, class B> OX_FN Tuple2<A, B> tuple(A a, B b) { return {a, b}; }
template <class A, class B, class C> OX_FN Tuple3<A, B, C> tuple(A a, B b, C c) { return {a, b, c}; }
template <class A, class B, class C, class D> OX_FN Tuple4<A, B, C, D> tuple(A a, B b, C c, D d) { return {a, b, c, d}; }

template <class T, usize N> struct Array {
  T items[N];

  // An element of a temporary is copied, since a reference to it might be kept.
  OX_FN T at(usize index, Fault& fault) && { return at(index, fault); }
  OX_FN T& at(usize index, Fault& fault) & { return items[fault.below(index, N) ? index : 0]; }
  OX_FN const T& at(usize index, Fault& fault) const& { return items[fault.below(index, N) ? index : 0]; }
  static OX_FN Array filled(T value) {
    Array array;
    for (usize index = 0; index < N; ++index) array.items[index] = value;
    return array;
  }
};
template <class T, class... Rest> OX_FN Array<T, 1 + sizeof...(Rest)> array(T first, Rest... rest) { return {{first, rest...}}; }
template <class T, usize N> OX_FN Array<T, N> elements(Array<T, N> array) { return array; }
template <class T, usize N> OX_FN usize len(const Array<T, N>&) { return N; }

// A vector or a matrix, which kernel code indexes as it does the array inside.
template <class A> struct Indexed {
  A items_;

  OX_FN auto at(usize index, Fault& fault) && { return items_.at(index, fault); }
  OX_FN auto& at(usize index, Fault& fault) & { return items_.at(index, fault); }
  OX_FN const auto& at(usize index, Fault& fault) const& { return items_.at(index, fault); }
};

// A short array stays in registers only if each of its indices is a constant.
template <class A, class Element> OX_FN A from_fn(Element element, Fault&) {
  A array;
  constexpr int length = sizeof array.items / sizeof array.items[0];
#pragma unroll(length <= 32 ? length : 1)
  for (int index = 0; index < length; ++index) array.items[index] = element(usize(index));
  return array;
}
template <class T, usize N, class Change> OX_FN auto map(Array<T, N> array, Change change, Fault& fault) {
  return from_fn<Array<decltype(change(array.items[0])), N>>([&](usize index) OX_LAMBDA { return change(array.items[index]); }, fault);
}
template <class T> OX_FN Unit swap(T& a, T& b, Fault&) {
  T old = a;
  return a = b, b = old, Unit{};
}

template <class To, class From> OX_FN To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T> constexpr bool is_real = T(0.5) != T(0) && T(0.5) != T(1);
template <class T> constexpr bool is_signed = T(-1) < T(0);
template <class T> constexpr u32 width = 8 * sizeof(T);
template <u32 bytes> struct Unsigned { using type = u64; };
template <> struct Unsigned<4> { using type = u32; };
template <> struct Unsigned<2> { using type = u16; };
template <> struct Unsigned<1> { using type = u8; };
template <class T> using Bits = typename Unsigned<sizeof(T)>::type;
// Integers wrap in this type: signed overflow is undefined in C++, and narrow types promote to `int`.
template <class T> using Wrapping = typename Unsigned<sizeof(T) == 8 ? 8 : 4>::type;
template <class T> OX_FN u64 zero_extended(T a) { return u64(a) & (~0ull >> (64 - width<T>)); }

template <class T> OX_FN T highest() {
  if constexpr (is_real<T>) return T(bit_cast<f32>(0x7f800000u));
  else return T(~0ull >> (64 - width<T> + is_signed<T>));
}
template <class T> OX_FN T lowest() {
  if constexpr (is_real<T>) return -highest<T>();
  else return T(~highest<T>());
}

// A real saturates on its way to an integer, and NaN becomes zero.
template <class To, class From> OX_FN To cast(From a) {
  if constexpr (is_real<From> && !is_real<To>) {
    if (a != a) return 0;
    if (a <= From(lowest<To>())) return lowest<To>();
    if (a >= From(highest<To>())) return highest<To>();
  }
  return To(a);
}

#define OX_ARITHMETIC(name, op) \
  template <class T> OX_FN T name(T a, T b) { \
    if constexpr (is_real<T>) return a op b; \
    else return T(Wrapping<T>(a) op Wrapping<T>(b)); \
  } \
  template <class T> OX_FN T wrapping_##name(T a, T b) { return name(a, b); }
OX_ARITHMETIC(add, +) OX_ARITHMETIC(sub, -) OX_ARITHMETIC(mul, *)

#define OX_BINARY(Result, name, op) template <class T> OX_FN Result name(T a, T b) { return Result(a op b); }
OX_BINARY(bool, eq, ==) OX_BINARY(bool, lt, <) OX_BINARY(bool, le, <=)
OX_BINARY(bool, gt, >) OX_BINARY(bool, ge, >=)
OX_BINARY(T, bitand_, &) OX_BINARY(T, bitor_, |) OX_BINARY(T, bitxor, ^)
template <class T, usize N> OX_FN bool eq(Array<T, N> a, Array<T, N> b) {
  bool same = true;
  for (usize index = 0; index < N; ++index) same &= a.items[index] == b.items[index];
  return same;
}

#define OX_REAL1(name, c) \
  OX_FN f32 name(f32 a) { return ::c##f(a); } \
  OX_FN f64 name(f64 a) { return ::c(a); }
OX_REAL1(abs, fabs) OX_REAL1(sqrt, sqrt) OX_REAL1(cbrt, cbrt) OX_REAL1(floor, floor) OX_REAL1(ceil, ceil)
OX_REAL1(round, round) OX_REAL1(trunc, trunc) OX_REAL1(exp, exp) OX_REAL1(exp2, exp2) OX_REAL1(exp_m1, expm1)
OX_REAL1(ln, log) OX_REAL1(ln_1p, log1p) OX_REAL1(log2, log2) OX_REAL1(log10, log10)
OX_REAL1(sin, sin) OX_REAL1(cos, cos) OX_REAL1(tan, tan) OX_REAL1(asin, asin) OX_REAL1(acos, acos)
OX_REAL1(atan, atan) OX_REAL1(sinh, sinh) OX_REAL1(cosh, cosh) OX_REAL1(tanh, tanh)
OX_REAL1(asinh, asinh) OX_REAL1(acosh, acosh) OX_REAL1(atanh, atanh) OX_REAL1(round_ties_even, rint)

#define OX_REAL2(name, c) \
  OX_FN f32 name(f32 a, f32 b) { return ::c##f(a, b); } \
  OX_FN f64 name(f64 a, f64 b) { return ::c(a, b); }
OX_REAL2(powf, pow) OX_REAL2(atan2, atan2) OX_REAL2(hypot, hypot) OX_REAL2(copysign, copysign) OX_REAL2(real_rem, fmod)

OX_FN f32 mul_add(f32 a, f32 b, f32 c) { return ::fmaf(a, b, c); }
OX_FN f64 mul_add(f64 a, f64 b, f64 c) { return ::fma(a, b, c); }

template <class T> OX_FN T neg(T a) {
  if constexpr (is_real<T>) return -a;
  else return sub(T(0), a);
}
template <class T> OX_FN T abs(T a) { return a < T(0) ? neg(a) : a; }
template <class T> OX_FN T not_(T a) { return T(~a); }
OX_FN bool not_(bool a) { return !a; }
OX_FN bool invert(bool a) { return !a; }

template <class T> OX_FN T div(Fault& fault, T a, T b) {
  if constexpr (!is_real<T>) {
    if (b == 0) return fault.raise(Fault::division_by_zero, 0, 0), T(0);
    if (is_signed<T> && b == T(-1)) return neg(a);
  }
  return T(a / b);
}
template <class T> OX_FN T rem(Fault& fault, T a, T b) {
  if constexpr (is_real<T>) return real_rem(a, b);
  else return sub(a, mul(div(fault, a, b), b));
}
template <class T> OX_FN T rem_euclid(Fault& fault, T a, T b) {
  T remainder = rem(fault, a, b);
  return remainder < T(0) ? add(remainder, abs(b)) : remainder;
}

template <class T> OX_FN T div_euclid(Fault& fault, T a, T b) {
  T quotient = div(fault, a, b);
  if constexpr (is_real<T>) quotient = trunc(quotient);
  return !(rem(fault, a, b) < T(0)) ? quotient : b > T(0) ? sub(quotient, T(1)) : add(quotient, T(1));
}
template <class T> OX_FN T div_ceil(Fault& fault, T a, T b) {
  T remainder = rem(fault, a, b);
  return add(div(fault, a, b), T((remainder != 0) & ((remainder > 0) == (b > 0))));
}
template <class T> OX_FN T next_multiple_of(Fault& fault, T a, T b) { return mul(div_ceil(fault, a, b), b); }
template <class T> OX_FN bool is_multiple_of(T a, T b) {
  Fault never = {};
  return b == 0 ? a == 0 : rem(never, a, b) == 0;
}

template <class T> OX_FN T min(T a, T b) { return (b < a) | (a != a) ? b : a; }
template <class T> OX_FN T max(T a, T b) { return (b > a) | (a != a) ? b : a; }
template <class T> OX_FN T clamp(T a, T low, T high) { return a < low ? low : a > high ? high : a; }
template <class T> OX_FN T signum(T a) {
  if constexpr (is_real<T>) return a != a ? a : copysign(T(1), a);
  else return T((a > 0) - (a < 0));
}
template <class T> OX_FN T recip(T a) { return T(1) / a; }
template <class T> OX_FN f64 as_f64(T a) { return a; }
template <class T> OX_FN bool is_nan(T a) { return a != a; }
template <class T> OX_FN bool is_finite(T a) { return abs(a) < highest<T>(); }
template <class T> OX_FN bool is_infinite(T a) { return abs(a) == highest<T>(); }
template <class T> OX_FN Bits<T> to_bits(T a) { return bit_cast<Bits<T>>(a); }
template <class T> OX_FN bool is_sign_negative(T a) { return to_bits(a) >> (width<T> - 1); }
template <class T> OX_FN bool is_sign_positive(T a) { return !is_sign_negative(a); }
template <class T> OX_FN T fract(T a) { return a - trunc(a); }
template <class T> OX_FN T to_degrees(T a) { return a * T(180.0 / 3.141592653589793); }
template <class T> OX_FN T to_radians(T a) { return a * (T(3.141592653589793) / T(180)); }
template <class T> OX_FN Tuple2<T, T> sin_cos(T a) { return {sin(a), cos(a)}; }

template <class T> OX_FN T wrapping_neg(T a) { return sub(T(0), a); }
template <class T, class U> OX_FN T wrapping_add_signed(T a, U b) { return add(a, T(b)); }
template <class T> OX_FN Bits<T> unsigned_abs(T a) { return abs(a); }
template <class T> OX_FN Bits<T> abs_diff(T a, T b) { return sub(max(a, b), min(a, b)); }
template <class T> OX_FN T saturating_add(T a, T b) {
  T sum = add(a, b);
  return b < T(0) ? (sum > a ? lowest<T>() : sum) : (sum < a ? highest<T>() : sum);
}
template <class T> OX_FN T saturating_sub(T a, T b) {
  T difference = sub(a, b);
  return b < T(0) ? (difference < a ? highest<T>() : difference) : (difference > a ? lowest<T>() : difference);
}

template <class T> OX_FN T pow(T base, u32 exponent) {
  T product = 1;
  for (; exponent != 0; exponent >>= 1, base = mul(base, base))
    if (exponent & 1) product = mul(product, base);
  return product;
}
template <class T> OX_FN T powi(T a, i32 exponent) {
  T product = pow(a, u32(abs(exponent)));
  return exponent < 0 ? recip(product) : product;
}

template <class T, class U> OX_FN T shl(T a, U bits) { return T(Wrapping<T>(a) << (u32(bits) % width<T>)); }
template <class T, class U> OX_FN T shr(T a, U bits) { return T(a >> (u32(bits) % width<T>)); }
template <class T> OX_FN T rotate_left(T a, u32 bits) { return T(shl(a, bits) | T(zero_extended(a) >> (-bits % width<T>))); }
template <class T> OX_FN T rotate_right(T a, u32 bits) { return rotate_left(a, -bits); }
template <class T> OX_FN u32 count_ones(T a) { return __popcll(zero_extended(a)); }
template <class T> OX_FN u32 leading_zeros(T a) { return __clzll(zero_extended(a)) - (64 - width<T>); }
template <class T> OX_FN u32 trailing_zeros(T a) { return count_ones(bitand_(not_(a), sub(a, T(1)))); }
template <class T> OX_FN bool is_power_of_two(T a) { return (a > 0) & (count_ones(a) == 1); }

// A neighbour's offsets, from any type of integer.
template <class T, usize D> OX_FN Array<isize, D> offsets(Array<T, D> given) {
  Array<isize, D> wide;
#pragma unroll
  for (usize axis = 0; axis < D; ++axis) wide.items[axis] = given.items[axis];
  return wide;
}

// What `printf` takes for the conversion that `Hole::conversion` chooses.
OX_FN const char* promoted(bool a) { return a ? "true" : "false"; }
template <class T> OX_FN auto promoted(T a) {
  if constexpr (is_real<T>) return f64(a);
  else if constexpr (is_signed<T>) return i64(a);
  else return u64(a);
}

template <class T> struct Steps {
  T value;
  u64 stride, left;

  OX_FN void advance() { value = add(value, T(stride)), --left; }
};
template <class T> OX_FN Steps<T> steps(T start, T end) { return {start, 1, start < end ? u64(end) - u64(start) : 0}; }
template <class T> OX_FN Steps<T> steps_through(T start, T end) {
  u64 distance = u64(end) - u64(start);
  return {start, 1, start <= end ? distance + (distance != ~0ull) : 0};
}
template <class T> OX_FN Steps<T> rev(Steps<T> s) { return {add(s.value, T(s.stride * (s.left - 1))), -s.stride, s.left}; }
template <class T> OX_FN Steps<T> step_by(Fault& fault, Steps<T> s, u64 step) {
  return {s.value, s.stride * step, div_ceil(fault, s.left, step)};
}

}  // namespace ox
