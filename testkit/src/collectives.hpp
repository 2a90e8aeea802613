// Stands in for `gpu.cuh`.
namespace ox {

template <int Site, class R> inline void merge_block(R& reduction) {
  static thread_local R so_far;
  so_far.add(reduction.value);
  if (threadIdx.x == 0) reduction = so_far, so_far = R();
}

inline bool leads_team(u32 team) { return is_leader(team); }

// Only the leader's results count, and it cannot hear from the others, so it does their work too.
template <class T> inline T from_leader(u32, T value) { return value; }

template <class R, class Term> inline decltype(R::value) merge_team(u32 team, usize length, Fault&, Term term) {
  R lanes[32];
  for (usize index = 0; index < length && is_leader(team); ++index) lanes[index % team].add(term(index));
  for (u32 distance = team / 2; distance > 0; distance /= 2)
    for (u32 lane = 0; lane < distance; ++lane) lanes[lane].add(lanes[lane + distance].value);
  return lanes[0].value;
}

inline i64 settled(i64 value) { return value; }

template <bool once, class T> inline T load(const T* from) { return *from; }

}  // namespace ox
