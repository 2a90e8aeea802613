// Stands in for `cuda.cuh`.
namespace ox {

template <int Site, class R> inline void merge_block(R& reduction) {
  static thread_local R so_far;
  so_far.add(reduction.value);
  if (threadIdx.x != 0) return;
  // A thread that has a fault keeps it.
  if (!fault_of(reduction)) reduction = so_far;
  so_far = R();
}

inline bool leads_team(u32 team) { return is_leader(team); }

// Only the leader's results count, and it cannot hear from the others, so it does their work too.
template <class T> inline T from_leader(u32, T value) { return value; }

template <class R, class Term> inline decltype(R::value) merge_team(u32 team, usize length, Fault&, Term term, bool is_short) {
  R lanes[32];
  for (usize index = 0; index < (is_short ? min(length, usize(team)) : length) && is_leader(team); ++index) lanes[index % team].add(term(index));
  for (u32 distance = team / 2; distance > 0; distance /= 2)
    for (u32 lane = 0; lane < distance; ++lane) lanes[lane].add(lanes[lane + distance].value);
  return lanes[0].value;
}

// The leader is the whole of a `Team`.
constexpr u32 team_threads = 1;
inline void barrier(Fault&) {}

inline ThreadIndex own_thread() { return {int(threadIdx.x / 32), int(threadIdx.x % 32)}; }

// The first of its threads to run does the work of all, and leaves each its state.
template <class State, int threads> struct ThreadGroup {
  static inline thread_local State states[threads];

  ThreadGroup() { if (runs_here()) for (State& state : states) state = {}; }
  bool runs_here() const { return threadIdx.x % threads == threads - 1; }
  State& own() { return states[threadIdx.x % threads]; }
  static const State& at(ThreadIndex thread, int lane) { return states[(32 * thread.warp + lane) % threads]; }

  template <class Work> void each(Work work) {
    for (int n = 0, first = threadIdx.x / threads * threads; n < threads; ++n) work(states[n], ThreadIndex{(first + n) / 32, n % 32});
  }
  template <class Read> auto beside(ThreadIndex thread, int distance, Read read) const {
    return read(at(thread, thread.lane + (u32(thread.lane + distance) < 32 ? distance : 0)));
  }
  template <class Read> auto merged(ThreadIndex thread, Read read) const {
    auto total = read(at(thread, 0));
    for (int lane = 1; lane < 32 && thread.lane == 0; ++lane) total.add(read(at(thread, lane)).value);
    return total;
  }
};

inline void prefetch(const void*) {}

inline i64 settled(i64 value) { return value; }

template <class T> inline T load_if(bool wanted, const T* from) { return wanted ? *from : T{}; }
template <bool once, class T> inline T load(const T* from) { return *from; }
template <class T> inline void store_once(T* to, T value) { *to = value; }

}  // namespace ox
