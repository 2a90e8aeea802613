// A team of threads for each atom. Each takes four entries of a chunk, and asks for the next four before it uses them.

OX_FN void twin(const Arguments& a) {
  bool exists = own_point() < a.points;
  u32 point = exists ? own_point() : 0, chunks = exists ? (a.length[point] + 4 * TEAM - 1) / (4 * TEAM) : 0;
  if (a.points == 0) return;
  u32 slot = IS_BORDER ? a.border[point] : point;
  Sums sums(a, slot);
  // Lists pass through the caches once, and should not displace the positions.
  const uint4* next = (const uint4*)a.entries + entry_at(a.walk.layout_, usize(slot), threadIdx.x % TEAM * 4) / 4;
  uint4 coming = __ldcs(next);
  while (chunks-- > 0) {
    u32 slots[] = {coming.x, coming.y, coming.z, coming.w};
    next += 32;
    if (chunks > 0) coming = __ldcs(next);
    Point others[4];
#pragma unroll
    for (int k = 0; k < 4; ++k) load(others[k], a, slots[k]);
#pragma unroll
    for (int k = 0; k < 4; ++k) sums.add(a, others[k], slots[k] != slot);
    sums.widen();
  }
  sums.store(a, point, exists);
}
