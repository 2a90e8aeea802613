//! Reads from tables at indices that the data decide, and what a bad one reports.

use oxsolve_kernels::{Atomic, Error, Fault, Plain, Queue, Sum, Table, kernel};
use oxsolve_testkit::{Outcome, on_every_backend};

fn fault_of<T>(outcome: oxsolve_kernels::Result<T>) -> Option<Fault> {
    if let Err(Error::Fault { fault, .. }) = outcome { Some(fault) } else { None }
}

/// A GPU runs a faulty point again to describe its fault. That run must start from the same values.
fn a_chase_in_place_reports_its_first_bad_index(queue: &Queue) -> Outcome {
    #[kernel]
    fn chase(place: &mut u64, next: Table<u64>, names: Table<u8>, total: &mut Sum<u64>) {
        *place += 1;
        while *place != 1 {
            *place = next[*place as usize];
            total.add(names[*place as usize] as u64);
        }
    }
    let chase_from = |start: u64, next: &[u64], names: &[u8]| {
        let (mut places, mut total) = (vec![0; 700], 0);
        places[333] = start - 1;
        queue.launch(700, chase(&mut places, next, names, &mut total)).map(|()| total)
    };
    let out_of_range = |index, length| Some(Fault::OutOfRange { index, length });
    assert_eq!(chase_from(2, &[0, 0, 3, 1], &[9, 10, 9, 20])?, 30);
    // Element zero leads to itself, so a loop that went on with made-up values would never end.
    assert_eq!(fault_of(chase_from(2, &[0, 0, 3, 4], &[0; 5])), out_of_range(4, 4));
    assert_eq!(fault_of(chase_from(2, &[0, 0, 3, 7], &[0; 5])), out_of_range(7, 5));
    assert_eq!(fault_of(chase_from((1 << 32) + 3, &[0, 0, 3, 1], &[0; 4])), out_of_range((1 << 32) + 3, 4));
    assert_eq!(fault_of(chase_from(2, &[0, 0, 3, 1], &[])), out_of_range(3, 0));
    Ok(())
}

/// Such a point cannot be run again: it would take another ticket.
fn a_point_that_has_changed_memory_reports_its_own_index(queue: &Queue) -> Outcome {
    #[derive(Clone, Copy, Plain)]
    #[repr(C, align(32))]
    struct Wide {
        words: [u64; 12],
    }
    #[kernel]
    fn draw(word: &mut u64, tickets: &mut Atomic<u32>, prizes: Table<Wide>) {
        *word = prizes[tickets.fetch_add(0, 1) as usize].words[11];
    }
    let outcome = queue.launch(3, draw(&mut [0; 3], &mut [0], &[Wide { words: [1; 12] }; 2]));
    assert_eq!(fault_of(outcome), Some(Fault::OutOfRange { index: 2, length: 2 }));
    Ok(())
}

on_every_backend!(a_chase_in_place_reports_its_first_bad_index, a_point_that_has_changed_memory_reports_its_own_index);
