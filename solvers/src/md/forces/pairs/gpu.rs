//! Assembles the GPU's twins of `pair_forces`.

use super::Cut;
use crate::md::forces::batch::{THREADS, Task};
use crate::md::lists::entry_at;
use crate::md::system::{Potential, ROUNDER, Term, interact};
use oxsolve_kernels::Real;
use oxsolve_kernels::cuda::{Source, Twin};

pub fn twin<T: Real, P: Potential<T>>(task: Task, cut: Cut, measures: bool) -> Twin {
    let source = Source::new()
        .with_quick_division()
        .with_type::<T>("T")
        .with_type::<Term<T, P>>("Term")
        .with_function("interact", interact::call::<T, P>)
        .with_function("entry_at", entry_at::call);
    let choices = [
        ("MEASURES", measures),
        ("IS_SLOPED", cut.is_sloped),
        ("IS_QUANTISED", task.style.is_quantised),
        ("IS_MIXTURE", task.types > 1),
        ("IS_CUT", cut.is_finite),
        ("WRAPS", task.wraps),
        ("IS_BORDER", task.is_border),
    ];
    let constants = choices.map(|(name, value)| format!("constexpr bool {name} = {value};\n")).concat();
    let body = if task.stride == 0 { include_str!("all_pairs.cu") } else { include_str!("listed.cu") };
    let code = format!("{constants}constexpr f64 ROUNDER = {ROUNDER:.1};\n{}{body}", include_str!("pairs.cuh"));
    Twin::new(source, &code, THREADS, task.parts)
}
