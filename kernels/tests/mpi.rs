//! The MPI communicator on real ranks. This program starts itself under `mpirun`, once for each case.

use oxsolve_kernels::comm::mpi::traits::Communicator as _;
use oxsolve_kernels::comm::{Communicator, Domain, Incoming, Mpi, Outgoing, World, mpi};
use oxsolve_kernels::{Boundary, Error, Field, Max, Near, Queue, Result, Stencil, Stop, Sum, kernel};
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

/// The case, whether it succeeds, and what it prints on standard error.
type Case = (&'static str, fn() -> Result<()>, bool, &'static [&'static str]);

const CASES: [Case; 7] = [
    ("messages", messages, true, &[]),
    ("own communicator", own_communicator, true, &[]),
    ("shared error", shared_error, true, &[]),
    ("error before settling", error_before_settling, true, &[]),
    ("fault", fault, false, &["kernel `invert`", "by zero", "(rank 2 on ", "ending the job"]),
    ("panic", panic, false, &["panicked: out of cheese (rank 1 on "]),
    ("panic in flight", panic_in_flight, false, &["out of cheese", "in flight (rank 1 on "]),
];

fn main() -> Result<()> {
    if let Ok(name) = std::env::var("OXSOLVE_TEST_CASE") {
        return CASES.iter().find(|case| case.0 == name).expect("a known case").1();
    }
    for (name, _, succeeds, phrases) in CASES {
        let output = oxsolve_testkit::mpirun(3, std::env::current_exe()?).env("OXSOLVE_TEST_CASE", name).output()?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(i32::from(!succeeds)), "{name}: {stderr}");
        assert!(phrases.iter().all(|phrase| stderr.contains(phrase)), "{name}: {stderr}");
        println!("test {name} ... ok");
    }
    Ok(())
}

/// Messages of every size keep their order, inside a sum and on another thread.
fn messages() -> Result<()> {
    World::run(|world| {
        let ranks = world.communicator();
        let (rank, lengths) = (ranks.rank(), [0, 1, 5_000_000, 3]);
        assert_eq!((ranks.size(), world.node().local_rank(), world.node().nodes()), (3, rank, 1));
        let of = |rank: usize| lengths.map(|length| (0..length).map(|at| (at % 251 + rank) as u8).collect::<Vec<_>>());
        let (sent, mut received) = (of(rank), lengths.map(|length| vec![0; length]));
        let mut ring = || {
            let outgoing = sent.each_ref().map(|bytes| Outgoing::new((rank + 1) % 3, bytes));
            let mut incoming = received.each_mut().map(|room| Incoming::new((rank + 2) % 3, room));
            ranks.exchange_while(&outgoing, &mut incoming, &mut || ranks.progress()).unwrap();
        };
        let mut sums = [rank, 9];
        let mut add = |lower: &mut [usize], upper: &[usize]| lower.iter_mut().zip(upper).for_each(|(a, b)| *a += b);
        std::thread::scope(|scope| scope.spawn(|| ranks.combine_while(&mut sums, &mut add, &mut ring)).join())
            .unwrap()?;
        assert_eq!(sums, [3, 27]);
        assert!(received == of((rank + 2) % 3));
        let short = [Outgoing::new(rank, &[1, 2])];
        let outcome = ranks.exchange_while(&short, &mut [Incoming::new(rank, &mut [0; 4])], &mut || ());
        assert!(outcome.is_err_and(|error| error.to_string().contains("2 bytes came for room of 4")));
        assert!(ranks.send(3, &[]).is_err_and(|error| error.to_string().contains("no rank 3")));
        Ok(())
    })
}

fn own_communicator() -> Result<()> {
    let universe = mpi::initialize().unwrap();
    let rank = universe.world().rank();
    let parity = universe.world().split_by_color(mpi::topology::Color::with_value(rank % 2)).unwrap();
    let ranks: Arc<dyn Communicator> = Arc::new(Mpi::new(&parity));
    assert_eq!(ranks.reduce::<Sum<i32>>(rank)?, 2 - rank % 2);
    drop((parity, universe));
    assert!(ranks.send(0, &[]).is_err_and(|error| error.to_string().contains("finalized")));
    Ok(())
}

fn shared_error() -> Result<()> {
    let outcome = World::run(|world| match world.communicator().rank() {
        1 => Err(Error::Invalid("no input".into())),
        _ => Ok(()),
    });
    assert!(outcome.is_err_and(|error| error.to_string().ends_with("no input")));
    Ok(())
}

fn error_before_settling() -> Result<()> {
    let outcome = World::run(|world| match world.communicator().rank() {
        1 => Err(Error::Invalid("no input".into())),
        _ => world.settle(None).map(drop),
    });
    assert!(outcome.is_err_and(|error| error.to_string().ends_with("no input")));
    Ok(())
}

fn fault() -> Result<()> {
    #[kernel]
    fn invert(next: &mut i32, u: Near<i32, 1, 1>, largest: &mut Max<i32>) {
        *next = 1 / u[[0]];
        largest.add(*next);
    }
    World::run(|world| {
        let mut field = Field::zeros(&Queue::serial(), [1], 1)?;
        field.write(&[if world.communicator().rank() == 2 { 2 } else { 1 }])?;
        let (domain, ends) = (Domain::split([3], world.communicator())?, [[Boundary::Fixed; 2]]);
        let mut stencil = Stencil::new(domain, field, ends, |next, now, largest| invert(next, now, largest))?;
        stencil.run(Stop::at_tolerance(0.0, 1000), |_| Continue(())).map(drop)
    })
}

fn panic() -> Result<()> {
    World::run(|world| {
        assert!(world.communicator().rank() != 1, "out of cheese");
        world.communicator().gather(0).map(drop)
    })
}

fn panic_in_flight() -> Result<()> {
    World::run(|world| {
        let ranks = world.communicator();
        ranks.combine_while(&mut [0], &mut |_, _| (), &mut || assert!(ranks.rank() != 1, "out of cheese"))?;
        ranks.gather(0).map(drop)
    })
}
