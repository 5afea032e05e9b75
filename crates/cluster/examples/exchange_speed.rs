//! Times the operations between ranks, alone and beside a thread that computes on the same core:
//!
//!     mpiexec -n 2 -bind-to core target/release/examples/exchange_speed

use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use graphmill_cluster::{Collective, Error, World, describe_library};

const BYTES: usize = 100_000_000;

/// The median of `rounds` runs, in milliseconds.
fn time(ranks: &dyn Collective, rounds: usize, mut run: impl FnMut()) -> f64 {
    let mut once = |_| {
        ranks.any(false);
        let start = Instant::now();
        run();
        start.elapsed()
    };
    let mut times: Vec<_> = (0..rounds).map(&mut once).collect();
    times.sort();
    times[rounds / 2].as_secs_f64() * 1e3
}

fn time_operations(ranks: &dyn Collective) -> String {
    let (from, mut to, mut values) = (vec![1; BYTES], vec![2; BYTES], vec![0.0; 1 << 18]);
    let (next, before) = ((ranks.rank() + 1) % ranks.size(), ranks.rank() + ranks.size() - 1);
    let copy = time(ranks, 7, || black_box(&mut to).copy_from_slice(&from));
    let exchange = time(ranks, 7, || {
        let mut send = vec![&[][..]; ranks.size()];
        let mut receive: Vec<&mut [u8]> = send.iter().map(|_| Default::default()).collect();
        (send[next], receive[before % ranks.size()]) = (&from, &mut to);
        ranks.exchange(&send, &mut receive);
    });
    let sum = time(ranks, 51, || ranks.sum(&mut values));
    let numbers = time(ranks, 51, || drop(ranks.numbers(0)));
    format!(
        "copy 100 MB {copy:.1} ms, exchange 100 MB {exchange:.1} ms, sum 1 MiB {sum:.2} ms, \
         swap numbers {numbers:.3} ms"
    )
}

fn main() -> Result<(), Error> {
    let Some(world) = World::join(None)? else {
        println!("start this with mpiexec; MPI: {}", describe_library());
        return Ok(());
    };
    let (ranks, done, work) = (world.collective(), AtomicBool::new(false), AtomicU64::new(0));
    let alone = time_operations(&*ranks);
    let work_during = |run: &dyn Fn()| {
        let (start, before) = (Instant::now(), work.load(Relaxed));
        run();
        (work.load(Relaxed) - before) as f64 / start.elapsed().as_secs_f64()
    };
    let pause = || thread::sleep(Duration::from_millis(500));
    let (beside, kept) = thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                work.fetch_add(1, Relaxed);
            }
        });
        let (beside, undisturbed) = (time_operations(&*ranks), work_during(&pause));
        let waiting = work_during(&|| {
            (world.rank() != 0).then(pause);
            ranks.sum(&mut vec![0.0; 1 << 18]);
        });
        done.store(true, Relaxed);
        (beside, 100.0 * waiting / undisturbed)
    });
    if world.rank() == 0 {
        println!("{}, {:?}\nalone: {alone}", describe_library(), world.machine());
        println!("beside compute: {beside}\ncompute keeps {kept:.0}% while its rank waits");
    }
    world.end(None);
    Ok(())
}
