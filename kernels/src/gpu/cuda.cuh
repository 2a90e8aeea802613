// The parts of the other headers that need an NVIDIA GPU.

namespace ox {

constexpr u32 whole_warp = 0xffffffffu;

// An unsigned number whose largest value is the one that `R` keeps, NaN above all.
template <class R, class T> OX_FN Wrapping<T> key_of(T value) {
  using Key = Wrapping<T>;
  constexpr Key top = Key(1) << (width<Key> - 1);
  Key key = bit_cast<Key>(value);
  key = key & top ? ~key : key | top;
  return value != value ? ~Key(0) : R::order > 0 ? key : ~key;
}

template <class R, class T> OX_FN T value_of(Wrapping<T> key) {
  using Key = Wrapping<T>;
  constexpr Key top = Key(1) << (width<Key> - 1);
  key = R::order > 0 ? key : ~key;
  return bit_cast<T>(key & top ? key ^ top : ~key);
}

// Moves any value between lanes, a word at a time.
template <class T, class Move> OX_FN T shuffled(T value, Move move) {
  u32 words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof value);
#pragma unroll
  for (u32& word : words) word = move(word);
  memcpy(&value, words, sizeof value);
  return value;
}
template <class T> OX_FN T from_above(u32 mask, T value, u32 distance, u32 width) {
  return shuffled(value, [&](u32 word) { return __shfl_down_sync(mask, word, distance, width); });
}
template <class T> OX_FN T from_lane(u32 mask, T value, u32 lane, u32 width) {
  return shuffled(value, [&](u32 word) { return __shfl_sync(mask, word, lane, width); });
}

OX_FN u32 own_mask(u32 team) { return (whole_warp >> (32 - team)) << (threadIdx.x % 32 / team * team); }

// The threads that take part in this team's next shuffle. Those with different masks take turns, so teams that are
// here whole, as they usually are, use one for all.
OX_FN u32 team_mask(u32 team) {
  u32 own = own_mask(team), here = __activemask();
  return team < 32 && __all_sync(here, (here & own) == own) ? here : own;
}

// Calls `work` with that mask. Unless one is a constant, each use of it comes with a test of the lanes.
template <class Work> OX_FN void with_team(u32 team, Work work) {
  if (team == 32 || __activemask() == whole_warp) work(whole_warp);
  else work(team_mask(team));
}

OX_FN bool leads_team(u32 team) {
  if (team > 32) __syncthreads();
  else if (team > 1) with_team(team, [](u32 mask) OX_LAMBDA { __syncwarp(mask); });
  return is_leader(team);
}

template <class T> OX_FN T from_leader(u32 team, T value) {
  if (team <= 32) return team > 1 ? from_lane(team_mask(team), value, 0, team) : value;
  __shared__ T leaders;
  __syncthreads();
  if (threadIdx.x == 0) leaders = value;
  __syncthreads();
  return leaders;
}

constexpr u32 team_threads = OX_THREADS;

OX_FN void barrier(Fault& fault) {
  if (__syncthreads_or(bool(fault))) fault.raise(Fault::teammate, 0, 0);
}

template <class R, class Term> OX_FN decltype(R::value) merge_team(u32 team, usize length, Fault& fault, Term term, bool is_short) {
  R total;
  for (usize index = threadIdx.x % team; index < length; index += team) {
    total.add(term(index));
    if (is_short) break;
  }
  if (team == 1) return total.value;
  u32 faulted;
  with_team(team, [&](u32 mask) OX_LAMBDA {
#pragma unroll
    for (u32 distance = 16; distance > 0; distance /= 2)
      if (distance < team) total.add(from_above(mask, total.value, distance, team));
    total.value = from_lane(mask, total.value, 0, team);
    faulted = __ballot_sync(mask, bool(fault)) & own_mask(team);
  });
  // A fault ends loops early, and a team that parted ways would wait for ever at its next shuffle.
  if (faulted) {
    auto share = [&](auto& detail) { detail = from_lane(own_mask(team), detail, __ffs(faulted) - 1, 32); };
    if (fault.run != Fault::first_run) share(fault.kind), share(fault.value), share(fault.limit);
    fault.raised = true;
  }
  return total.value;
}

// Leaves the result in lane 0. Lanes from `lanes` on hold the identity.
template <int lanes, class R> OX_FN void merge_warp(R& reduction) {
  using T = decltype(R::value);
#if __CUDA_ARCH__ >= 800
  // One instruction finds a warp's largest 32-bit key, where shuffles would take five dependent rounds.
  if constexpr (R::order != 0) if constexpr (is_real<T>) {
    auto key = key_of<R>(reduction.value);
    u32 leading = u32(key >> (width<T> - 32)), best = __reduce_max_sync(whole_warp, leading);
    if constexpr (sizeof(T) == 8) key = u64(best) << 32 | __reduce_max_sync(whole_warp, leading == best ? u32(key) : 0);
    else key = best;
    reduction.value = value_of<R, T>(key);
    return;
  }
#endif
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2)
    if (distance < lanes) reduction.add(from_above(whole_warp, reduction.value, distance, 32));
}

template <int Site, class R> OX_FN void merge_block(R& reduction) {
  constexpr int warps = OX_THREADS / 32;
  __shared__ decltype(R::value) of_warp[warps];
  merge_warp<32>(reduction);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = reduction.value;
  __syncthreads();
  if (threadIdx.x < 32) {
    reduction.value = threadIdx.x < warps ? of_warp[threadIdx.x] : R().value;
    merge_warp<warps>(reduction);
  }
}

// After a shuffle the compiler knows that the lanes agree on their warp, and on every branch that follows from it.
OX_FN ThreadIndex own_thread() { return {__shfl_sync(whole_warp, int(threadIdx.x / 32), 0), int(threadIdx.x % 32)}; }

// A `State` for each thread of a warp, or of a whole block. Code within `each` may read from other lanes what that
// `each` does not write.
template <class State, int threads> struct ThreadGroup {
  State mine = {};
  ThreadIndex thread = own_thread();

  OX_FN bool runs_here() const { return true; }
  OX_FN State& own() { return mine; }
  template <class Work> OX_FN void each(Work work) { work(mine, thread); }
  // Beyond the warp's ends, a lane reads itself.
  template <class Read> OX_FN auto beside(ThreadIndex, int distance, Read read) const {
    return shuffled(read(mine), [&](u32 word) {
      return distance == 0 ? word : distance < 0 ? __shfl_up_sync(whole_warp, word, -distance) : __shfl_down_sync(whole_warp, word, distance);
    });
  }
  // A reduction over the warp, in its first lane.
  template <class Read> OX_FN auto merged(ThreadIndex, Read read) const {
    auto total = read(mine);
    return merge_warp<32>(total), total;
  }
};

OX_FN void prefetch(const void* at) { asm volatile("prefetch.global.L2 [%0];" : : "l"(at)); }

OX_FN i64 settled(i64 value) {
  asm("" : "+l"(value));
  return value;
}

// Left to itself, the compiler splits a vector whose elements are used apart. These statements are not
// volatile, so it still drops one that is unused or repeated.
#define OX_LOAD(type, operands, ...) \
  if constexpr (once) asm("ld.global.cs." type " " operands ";" : __VA_ARGS__ : "l"(from)); \
  else asm("ld.global." type " " operands ";" : __VA_ARGS__ : "l"(from));

__device__ Array<u64, 1> zeroes;

// Even a predicated load would keep the assembler from sharing the loads on either side of it.
template <class T> OX_FN T load_if(bool wanted, const T* from) {
  if constexpr (sizeof(T) <= sizeof zeroes) return load<false>(wanted ? from : (const T*)&zeroes);
  else return wanted ? *from : T{};
}

template <bool once, class T> OX_FN T load(const T* from) {
  if constexpr (sizeof(T) == 16 && alignof(T) == 16) {
    Array<u64, 2> words;
    OX_LOAD("v2.u64", "{%0, %1}, [%2]", "=l"(words.items[0]), "=l"(words.items[1]))
    return bit_cast<T>(words);
  } else if constexpr (sizeof(T) == 8 && alignof(T) == 8) {
    u64 word;
    OX_LOAD("u64", "%0, [%1]", "=l"(word))
    return bit_cast<T>(word);
  } else if constexpr (sizeof(T) == 4 && alignof(T) == 4) {
    u32 word;
    OX_LOAD("u32", "%0, [%1]", "=r"(word))
    return bit_cast<T>(word);
  } else {
    return *from;
  }
}

template <class T> OX_FN void store_once(T* to, T value) {
  if constexpr (sizeof(T) == 16 && alignof(T) == 16) {
    auto words = bit_cast<Array<u64, 2>>(value);
    asm volatile("st.global.cs.v2.u64 [%0], {%1, %2};" : : "l"(to), "l"(words.items[0]), "l"(words.items[1]) : "memory");
  } else {
    *to = value;
  }
}

}  // namespace ox
