// Cheap checks for kernels that gather.
//
// To keep a fault's index and length costs several times what the test does. So a point first runs with a fault whose
// details nothing reads, and the compiler drops them. If that is raised, the point stores nothing and runs again to
// describe it. `source.rs` does this only for bodies that change no memory themselves, so both runs meet the same fault.

namespace ox {

template <class Part> struct Rerunning : Part {
  FaultSink faults;

  template <int U, int V, class... Reductions> OX_FN void points(Axes at, i64 step, Fault& thread, Reductions&... reductions) const {
    Fault first = thread.fresh(Fault::first_run);
    Part::template points<U, V>(at, step, first, reductions...);
    if (__builtin_expect(!first, true)) return;
    // Otherwise the compiler would keep the first run's values for the second, in registers that the loops need.
    at.items[2] = settled(at.items[2]);
    Fault second = thread.fresh(Fault::second_run);
    Part::template points<U, V>(at, step, second, reductions...);
    if (is_leader(thread.team)) faults.report(second, Part::kernel, Part::position);
  }
};

template <class Part> OX_FN Rerunning<Part> rerunning(const Part& part, FaultSink faults) { return {part, faults}; }

}  // namespace ox
