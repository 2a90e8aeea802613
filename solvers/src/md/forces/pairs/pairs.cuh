// What the GPU's twins of `pair_forces` share: one thread's part of one atom's sums.

struct alignas(16) Exact { f64 x, y, z; u32 kind; };
struct alignas(16) Quantised { u32 x, y, z, kind; };
template <bool quantised> struct Choice { using Point = Exact; using Real = f64; };
template <> struct Choice<true> { using Point = Quantised; using Real = f32; };
using Point = Choice<IS_QUANTISED>::Point;
using Real = Choice<IS_QUANTISED>::Real;

OX_FN void load(Quantised& point, const Arguments& a, u32 slot) {
  point = ox::bit_cast<Quantised>(__ldg((const uint4*)a.fixed_now + slot));
}
OX_FN void load(Exact& point, const Arguments& a, u32 slot) {
  const double2* site = (const double2*)(a.sites + slot);
  double2 xy = __ldg(site), rest = IS_MIXTURE ? __ldg(site + 1) : double2{__ldg(&site[1].x), 0};
  point = {xy.x, xy.y, rest.x, u32(__double2loint(rest.y))};
}

OX_FN f32 apart(const Arguments& a, int axis, u32 own, u32 other) {
  return f32(i32(own - other)) * a.walk.pbc_.quantum_.items[axis];
}
OX_FN f64 apart(const Arguments& a, int axis, f64 own, f64 other) {
  f64 direct = own - other;
  if (!WRAPS) return direct;
  return fma(ROUNDER - fma(direct, a.walk.pbc_.wraps_.items[axis], ROUNDER), a.walk.pbc_.period_.items[axis], direct);
}

constexpr int SUMS = MEASURES ? 10 : 3;

struct Sums {
  Point own;
  const Term* terms;
  Term only;
  // The force, the energy and the virial. In `f32`, the latest few pairs are summed apart from the rest.
  f64 total[10] = {};
  Real latest[10] = {};

  OX_FN Sums(const Arguments& a, u32 slot) {
    load(own, a, slot);
    terms = a.terms + (IS_MIXTURE ? own.kind * a.task.types_ : 0);
    only = terms[0];
  }

  OX_FN void add(const Arguments& a, Point other, bool is_other) {
    Real x = apart(a, 0, own.x, other.x), y = apart(a, 1, own.y, other.y), z = apart(a, 2, own.z, other.z);
    Real r2 = ox::mul_add(x, x, ox::mul_add(y, y, z * z));
    Term term = IS_MIXTURE ? terms[other.kind] : only;
    auto pair = interact(term, T(r2), IS_SLOPED);
    bool counts = is_other && (!IS_CUT || T(r2) < term.cutoff2_);
    Real strength = counts ? pair._1 : T(0);
    latest[0] = ox::mul_add(strength, x, latest[0]);
    latest[1] = ox::mul_add(strength, y, latest[1]);
    latest[2] = ox::mul_add(strength, z, latest[2]);
    if (!MEASURES) return;
    Real fx = strength * x, fy = strength * y, forces[] = {fx, fy, strength * z, fx, fx, fy}, arms[] = {x, y, z, y, z, z};
    latest[3] += counts ? pair._0 : T(0);
#pragma unroll
    for (int k = 0; k < 6; ++k) latest[4 + k] = ox::mul_add(forces[k], arms[k], latest[4 + k]);
  }

  OX_FN void widen(bool is_last = false) {
    if (!IS_QUANTISED && !is_last) return;
#pragma unroll
    for (int k = 0; k < SUMS; ++k) total[k] += latest[k], latest[k] = 0;
  }

  // Every thread of the warp calls this.
  OX_FN void store(const Arguments& a, u32 point, bool writes) {
    widen(true);
#pragma unroll
    for (int k = 0; k < SUMS; ++k)
#pragma unroll
      for (u32 distance = TEAM / 2; distance > 0; distance /= 2) total[k] += __shfl_xor_sync(~0u, total[k], distance);
    if (!writes || threadIdx.x % TEAM != 0) return;
    a.force[point] = {{total[0], total[1], total[2]}};
    if (MEASURES) a.share[point] = {total[3], {{total[4], total[5], total[6], total[7], total[8], total[9]}}};
  }
};

OX_FN u32 own_point() { return blockIdx.x * (THREADS / TEAM) + threadIdx.x / TEAM; }
