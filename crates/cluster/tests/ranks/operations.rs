//! The operations give the right answers.

use std::process::Command;
use std::thread;

use graphmill_cluster::{Collective, World};
use graphmill_testing::mpi::Launcher;

use crate::{assert_all_ended_well, rank, with_each_mpi};

#[test]
#[ignore = "needs MPI"]
fn one_to_four_ranks_get_the_right_answers() {
    with_each_mpi(|launcher| {
        let alone = launcher.start(1, &rank("operate")).finish();
        assert!(alone.status == Some(0) && alone.stdout.contains("alone"), "{alone:#?}");
        for ranks in 2..=4 {
            assert_all_ended_well(&launcher.start(ranks, &rank("operate")).finish(), ranks);
        }
    });
}

#[test]
#[ignore = "needs MPI"]
fn the_standard_interface_gives_the_right_answers() {
    let mpich = Launcher::mpich();
    let mut command = rank("operate");
    command.env("GRAPHMILL_MPI_LIB", mpich.library("mpi_abi", 1));
    assert_all_ended_well(&mpich.start(2, &command).finish(), 2);
}

#[test]
#[ignore = "needs MPI"]
fn two_ranks_get_the_right_answers_over_tcp_each_seeing_its_own_folder() {
    let mpich = Launcher::mpich();
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let files = folders.each_ref().map(|it| it.path().join("part"));
    files.iter().for_each(|it| std::fs::write(it, "").unwrap());
    let commands = [0, 1].map(|own| {
        let (mut shell, rank) = (Command::new("sh"), rank("operate"));
        shell.args(["-c", r#"[ -e "$0" ] && [ ! -e "$1" ] && shift && exec "$@""#]);
        shell.args([&files[own], &files[1 - own]]).env("ROLE", "operate");
        shell.arg(rank.get_program()).args(rank.get_args());
        shell
    });
    let hidden = [&[folders[1].path()][..], &[folders[0].path()]];
    let job = mpich.start_linked(commands.each_ref(), hidden);
    assert_all_ended_well(&job.finish(), 2);
}

#[test]
#[ignore = "needs MPI"]
fn a_transport_that_moves_little_per_poll_is_not_slept_through() {
    let mpich = Launcher::mpich();
    // As where one process may not read another's memory, which is Ubuntu's default.
    let job = mpich.start(2, rank("stream").env("MPIR_CVAR_CH4_CMA_ENABLE", "0"));
    assert_all_ended_well(&job.finish(), 2);
}

/// A tenth of a second's work, or twelve seconds' at one poll a millisecond.
pub fn check_streaming(ranks: &dyn Collective) {
    let bytes = vec![7_u8; 100_000_000];
    let received = ranks.broadcast(&bytes);
    assert!(ranks.traffic().seconds < 5.0 && received == bytes, "{:?}", ranks.traffic());
}

/// Runs on each rank.
pub fn check_world(world: &World) {
    let (machine, cores) = (world.machine(), thread::available_parallelism().unwrap().get());
    assert_eq!((machine.rank, machine.size), (world.rank(), world.size()));
    assert_eq!(machine.threads, (cores / world.size()).max(1));

    let (first, second) = (world.collective(), world.collective());
    thread::scope(|scope| {
        scope.spawn(|| check_all(&*first));
        check_all(&*second);
        check_comparing(world);
    });
    check_traffic(&*world.collective());
    if world.size() == 2 {
        // MPICH has room for 2048 at a time.
        (0..2100).for_each(|_| drop(world.collective()));
    }
}

pub fn check_all(ranks: &dyn Collective) {
    let (own, size) = (ranks.rank(), ranks.size());
    // The longest are sent in two pieces.
    for length in [0, 1, 1000, 2_100_000] {
        let mut values: Vec<_> = (0..length).map(|at| (at % 999 + own) as f32).collect();
        ranks.sum(&mut values);
        let sums = (0..length).map(|at| (at % 999 * size + size * (size - 1) / 2) as f32);
        assert!(values.into_iter().eq(sums));

        let list = |from: usize, to: usize| -> Vec<u32> {
            let length = if (from + 1) % size == to { length } else { (from + to) % 3 };
            (0..length).map(|at| (16 * at + 4 * from + to) as u32).collect()
        };
        let received = ranks.all_to_all(&(0..size).map(|to| list(own, to)).collect::<Vec<_>>());
        assert!(received.into_iter().eq((0..size).map(|from| list(from, own))));
    }
    for length in [3, 100_000] {
        let mut rounded: Vec<_> = (0..length).map(|at| ((at * 7 + own) as f32).sin()).collect();
        ranks.sum(&mut rounded);
        assert!(ranks.all_gather(&rounded).iter().all(|it| *it == rounded));
    }
    assert!(ranks.numbers(u64::MAX - own as u64).into_iter().eq((0..size as u64).map(|it| !it)));
    assert_eq!(ranks.broadcast(&[own + 5]), [5]);
    assert!(ranks.any(own == size - 1) && !ranks.any(false));
}

fn check_traffic(ranks: &dyn Collective) {
    let others = ranks.size() as u64 - 1;
    ranks.all_gather(&[0_u8; 100]);
    assert_eq!(ranks.traffic().sent_bytes, 108 * others);
    ranks.sum(&mut vec![0.0; 10 * ranks.size()]);
    assert_eq!(ranks.traffic().sent_bytes, 188 * others);
    assert!(ranks.traffic().seconds > 0.0);
}

fn check_comparing(world: &World) {
    let fact = |name: &str, value: &str| (name.to_owned(), value.to_owned());
    let mut facts = vec![fact("model", "sage"), fact("seed", "1")];
    world.compare(&facts).unwrap();
    if world.rank() == 0 {
        facts.splice(1.., [fact("seed", "2"), fact("resume", "yes")]);
    }
    let rest = ["rank 1", "ranks 1-2", "ranks 1-3"][world.size() - 2];
    let message = world.compare(&facts).unwrap_err().to_string();
    assert_eq!(
        message.split_once(":\n").unwrap().1,
        format!("  seed: 2 on rank 0; 1 on {rest}\n  resume: yes on rank 0; absent on {rest}")
    );
}
