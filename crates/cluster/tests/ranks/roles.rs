//! What a rank does.

use std::ffi::{OsStr, c_int};
use std::io::Write;
use std::time::Duration;
use std::{env, process, thread};

use graphmill_cluster::{Alone, World, launched_copies};

use crate::operations;

/// The timeout once the ranks have met, which may take longer on a busy machine.
pub const TIMEOUT: Duration = Duration::from_secs(3);
const FOREVER: Duration = Duration::from_secs(1000);

#[test]
#[ignore = "the other tests start this as their ranks"]
fn play() {
    let Ok(role) = env::var("ROLE") else { return };
    let own_mpi = env::var_os("OWN_MPI").map(|library| OwnMpi::initialise(&library));
    let timeout = if role == "impatient" { TIMEOUT / 2 } else { FOREVER };
    let world = match World::join(launched_copies().map(|_| timeout)) {
        Ok(Some(world)) => world,
        Ok(None) => {
            operations::check_all(&Alone);
            return println!("alone");
        }
        Err(error) => {
            // In one write, so that the lines of two ranks do not mix.
            std::io::stderr().write_all(format!("error: {error}\n").as_bytes()).unwrap();
            process::exit(1)
        }
    };
    let failure = act(&role, world);
    let ending = world.end(failure);
    ending.messages.iter().for_each(|message| eprintln!("error: {message}"));
    drop(own_mpi);
    println!("ended with {}", ending.status);
    process::exit(ending.status.into())
}

fn act(role: &str, world: &'static World) -> Option<(&'static str, u8)> {
    let ranks = world.collective();
    match role {
        "operate" => operations::check_world(world),
        "stream" => operations::check_streaming(&*ranks),
        "succeed" => {}
        "misuse" => return Some(("no such flag", 2)),
        "fail" => return Some(("the disk is full", 3)),
        "fail and hang" => {
            world.fail_soon("the disk is full", 3);
            world.fail_soon("a later trouble", 4);
            thread::sleep(FOREVER);
        }
        "wait" => _ = ranks.any(false),
        _ => {
            assert!(std::ptr::eq(world, World::join(Some(TIMEOUT)).unwrap().unwrap()));
            ranks.any(false);
            println!("rank {} is running", world.rank());
            act_under_timeout(role, world);
            let stop = env::var_os("STOP_FILE").unwrap_or_default();
            while !ranks.any(std::fs::exists(&stop).unwrap()) {
                thread::sleep(Duration::from_millis(10));
            }
        }
    }
    None
}

fn act_under_timeout(role: &str, world: &World) {
    match role {
        "train" => {}
        "stall" => thread::sleep(FOREVER),
        "save" => {
            let _saving = world.long_work();
            thread::sleep(TIMEOUT + TIMEOUT / 10);
        }
        "crawl" => (0..33).for_each(|_| {
            thread::sleep(TIMEOUT / 30);
            world.progressed();
        }),
        _ => panic!("there is no role {role}"),
    }
}

/// MPI as mpi4py holds it: initialised before the world is joined, and finalised after its end.
struct OwnMpi(&'static libloading::Library);

#[allow(unsafe_code)]
impl OwnMpi {
    fn initialise(path: &OsStr) -> Self {
        type Init = extern "C" fn(usize, usize, c_int, &mut c_int) -> c_int;
        let level = env::var("THREAD_LEVEL").unwrap().parse().unwrap();
        // SAFETY: it is an MPI library, and that is the function's signature.
        unsafe {
            let library = Box::leak(Box::new(libloading::Library::new(path).unwrap()));
            assert_eq!(library.get::<Init>("MPI_Init_thread").unwrap()(0, 0, level, &mut 0), 0);
            Self(library)
        }
    }
}

#[allow(unsafe_code)]
impl Drop for OwnMpi {
    /// A second `MPI_Finalize` would end the process with an error.
    fn drop(&mut self) {
        // SAFETY: that is the function's signature.
        let finalise = unsafe { self.0.get::<extern "C" fn() -> c_int>("MPI_Finalize") };
        assert_eq!(finalise.unwrap()(), 0);
    }
}
