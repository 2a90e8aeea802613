//! A chain of three Nosé-Hoover thermostats (Martyna, Klein and Tuckerman, 1992), in the steps that LAMMPS takes.

use oxsolve_kernels::{Plain, device};

/// What a chain holds at a temperature.
#[derive(Clone, Copy, Plain)]
#[repr(C)]
pub struct Chain {
    pub freedoms: f64,
    /// kT.
    pub heat: f64,
    /// That of the first thermostat, and that of each other.
    pub masses: [f64; 2],
}

#[device]
impl Chain {
    /// The rates after half a step of `dt`, and the factor for velocities that had twice this `kinetic` energy.
    pub fn turn(self, rates: [f64; 3], kinetic: f64, dt: f64) -> ([f64; 3], f64) {
        let (quarter, [lead, rest], [mut first, mut second, mut third]) = (0.25 * dt, self.masses, rates);
        let on_first = |kinetic: f64| quarter * (kinetic - self.freedoms * self.heat) / lead;
        let on_next = |mass: f64, rate: f64| quarter * (mass * rate * rate - self.heat) / rest;
        third += on_next(rest, second);
        let upper = (-0.5 * quarter * third).exp();
        second = (second * upper + on_next(lead, first)) * upper;
        let lower = (-0.5 * quarter * second).exp();
        first = (first * lower + on_first(kinetic)) * lower;

        let scale = (-2.0 * quarter * first).exp();

        first = (first * lower + on_first(kinetic * scale * scale)) * lower;
        second = (second * upper + on_next(lead, first)) * upper;
        third += on_next(rest, second);
        ([first, second, third], scale)
    }
}
