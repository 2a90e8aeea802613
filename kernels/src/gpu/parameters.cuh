// What all kinds of kernel parameter share. `source.rs` and `arguments.rs` write the code that uses these.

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

// Keeps the compiler from running the code that follows whether or not its branch is taken.
OX_FN void keep_branch() { asm volatile(""); }

// Asks early for memory, which need not exist.
OX_FN void prefetch(const void* at);

// `V` adjacent elements, moved in one instruction.
template <class T, int V> struct alignas(V == 1 ? alignof(T) : V * sizeof(T)) Packet { T items[V]; };

// Loads, in one instruction, memory that no thread of this kernel writes. With `once`, it is the first
// to leave the caches.
template <bool once, class T> OX_FN T load(const T* from);

// Loads such memory if it is `wanted`, with no branch, and otherwise gives zeroes.
template <class T> OX_FN T load_if(bool wanted, const T* from);

// Stores what should be the first to leave the caches.
template <class T> OX_FN void store_once(T* to, T value);

template <int D> OX_FN Array<usize, D> global_index(Axes origin, Axes point, int lane) {
  Array<usize, D> index;
#pragma unroll
  for (int axis = 0; axis < D; ++axis) index.items[axis] = add(origin.items[3 - D + axis], point.items[3 - D + axis]);
  index.items[D - 1] += lane;
  return index;
}

// An empty array of fields. Every index is a fault, and gives a field of zeroes.
template <class T> struct NoFields {
  struct Field {
    T zero;

    OX_FN T& operator*() { return zero; }
    template <class Offsets> OX_FN T at(Offsets, Fault&) const { return zero; }
  } field;

  OX_FN Field at(usize index, Fault& fault) const { return fault.below(index, 0), field; }
};
template <class T> OX_FN usize len(const NoFields<T>&) { return 0; }

// A thread's place in its block.
struct ThreadIndex { int warp, lane; };

// The threads of a team all run their point's body, and differ only within a row's closure or a phase. One of
// them, the leader, writes the point's results.
OX_FN bool is_leader(u32 team) { return threadIdx.x % team == 0; }
// Waits until the whole team has read what its leader is about to overwrite, and says whether this thread leads.
OX_FN bool leads_team(u32 team);
template <class T> OX_FN T from_leader(u32 team, T value);
// Waits for the whole block. If any of its threads has a fault, all then have one, and so go on alike.
OX_FN void barrier(Fault& fault);
// Reduces `term(0)` to `term(length - 1)`. Every thread of the team gets the same bits and the same fault.
// It `is_short` if the compiler knows that no thread has a second term.
template <class R, class Term> OX_FN decltype(R::value) merge_team(u32 team, usize length, Fault& fault, Term term, bool is_short = false);

// Lets the compiler fold a row's offsets into its load instructions.
OX_FN Axes dense(Axes strides) { return {{strides.items[0], strides.items[1], 1}}; }

// Where the first fault goes. The record is in host memory, so that looking at it costs no transfer.
struct FaultSink {
  u32* claimed;
  volatile u64* record;

  OX_FN void report(const Fault& fault, u64 kernel, u64 position) const {
    if (!fault || fault.kind == Fault::teammate || atomicExch(claimed, 1u) != 0) return;
    record[0] = fault.kind, record[1] = fault.value, record[2] = fault.limit, record[3] = kernel, record[4] = position;
  }
};

}  // namespace ox
