// Stands in for `gpu.cuh`.
namespace ox {

template <int Site, class R> inline void merge_block(R& reduction) {
  static thread_local R so_far;
  so_far.add(reduction.value);
  if (threadIdx.x == 0) reduction = so_far, so_far = R();
}

inline i64 settled(i64 value) { return value; }

template <bool once, class T> inline T load(const T* from) { return *from; }

}  // namespace ox
