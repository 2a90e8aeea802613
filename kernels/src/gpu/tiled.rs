//! OpenACC's model of a launch: gangs share out tiles, and a gang's workers and lanes step through each.

use super::THREADS;
use super::config::threads_extent;
use crate::base::Region;
use crate::launch::{Launch, WARP};
use std::array::from_fn;

/// One block merges a launch's partial results, so their number is bounded.
const REDUCING_GANGS: usize = 1 << 13;
/// With fewer, a team spends more on merging and idle lanes than it gains from adjacent loads.
const ELEMENTS_A_LANE: usize = 8;
const MOST_GANGS: usize = 1 << 30;

/// The part of this configuration that is compiled in: a block is `down` by `across` teams of `team` threads.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Teams {
    pub down: usize,
    pub across: usize,
    pub team: usize,
    /// Whether the launch has one row.
    pub flat: bool,
    /// Whether each team has just one point of that row, and so needs no registers for loops.
    pub has_one_point: bool,
}

#[derive(Clone)]
pub struct Tiled {
    extent: [usize; 3],
    pub tile: [usize; 3],
    pub gangs: usize,
    pub teams: Teams,
}

/// Each warp takes shared memory to merge its reductions, beside what the team's arrays may.
fn team_threads(launch: &Launch) -> usize {
    let has_room = launch.reductions().map(|(fold, _)| fold.bytes).sum::<usize>() <= 128;
    launch.schedule.vector.filter(|&threads| has_room || threads < THREADS).unwrap_or(THREADS).max(2 * WARP)
}

impl Tiled {
    pub fn new(launch: &Launch) -> Self {
        let (extent, schedule) = (threads_extent(launch), launch.schedule);
        let covering = |length: usize| length.min(THREADS).next_power_of_two();
        let flat = extent[..2] == [1, 1];
        let wanted = match launch.first_rows().filter(|_| launch.shares_rows()) {
            Some(rows) => covering(rows.row_length / ELEMENTS_A_LANE).min(WARP),
            None if flat => covering(schedule.tile.unwrap_or(extent)[2]),
            None => covering(schedule.tile.map_or(extent[2].min(64), |tile| tile[2])),
        };
        let (workers, vector) = match (schedule.workers, schedule.vector) {
            (Some(workers), Some(vector)) => (workers, vector),
            (Some(workers), None) => (workers, wanted.min((THREADS / workers).max(1)).max(WARP / workers)),
            (None, vector) => {
                let vector = vector.unwrap_or(wanted);
                let rows = match schedule.tile {
                    Some(tile) if launch.shares_rows() => tile[2],
                    Some(tile) => tile[1],
                    None if flat && !launch.shares_rows() => 1,
                    None => THREADS,
                };
                (covering(rows).min(THREADS / vector).max(WARP / vector).max(1), vector)
            }
        };
        let (down, across, team) = match () {
            () if launch.has_team() => (1, 1, team_threads(launch)),
            () if launch.shares_rows() => (1, workers, vector),
            () if flat => (1, workers * vector, 1),
            () => (workers, vector, 1),
        };
        let tile = schedule.tile.map_or([1, down, across], |tile| from_fn(|axis| tile[axis].min(extent[axis].max(1))));
        let mut config =
            Self { extent, tile, gangs: 0, teams: Teams { down, across, team, flat, has_one_point: false } };
        let most = if launch.reductions().next().is_some() { REDUCING_GANGS } else { MOST_GANGS };
        config.gangs = Region::from(config.counts()).len().clamp(1, schedule.gangs.unwrap_or(most));
        config.teams.has_one_point = launch.shares_rows() && tile[2] == across && config.gangs == config.counts()[2];
        config
    }

    fn counts(&self) -> [usize; 3] {
        from_fn(|axis| self.extent[axis].div_ceil(self.tile[axis]))
    }

    /// `ox::Tiles`.
    pub fn words(&self) -> impl Iterator<Item = usize> {
        let counts @ [_, rows, columns] = self.counts();
        self.extent.into_iter().chain(self.tile).chain([rows, columns, Region::from(counts).len(), self.gangs])
    }
}
