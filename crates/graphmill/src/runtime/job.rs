//! The beginning and the end of a process that a launcher may have started as one rank of several.

use std::time::Duration;

use graphmill_cluster::{Ending, World, how_to_run_alone, is_size_unstated, launched_copies};

use super::context::Context;
use crate::{Error, ErrorKind, Result};

/// This process's part in a job; by default, it is alone.
#[derive(Clone, Copy, Debug, Default)]
pub struct Job {
    world: Option<&'static World>,
    command: &'static str,
}

impl Job {
    /// Joins the other ranks, if there are any, which must all run `command`.
    pub fn join(command: &'static str, timeout: Option<Duration>) -> Result<Self> {
        Ok(Self { world: join_world(timeout)?, command })
    }

    /// For a `command` whose copies would all write the same files.
    pub fn alone(command: &str) -> Result<Self> {
        let Some(copies) = Self::launched_copies()? else { return Ok(Self::default()) };
        // If counting the copies took joining them, the job must be left in order.
        if is_size_unstated()
            && let Some(world) = join_world(None)?
        {
            world.end(None);
        }
        Err(Error::usage(format!(
            "{command} is the work of one process, and {copies} copies were started; run it \
             without the launcher. {}",
            how_to_run_alone()
        )))
    }

    /// The number of copies, if a launcher has started several. Where its variables do not say,
    /// this joins the job to find out.
    pub fn launched_copies() -> Result<Option<usize>> {
        if is_size_unstated() {
            return Ok(join_world(None)?.map(World::size));
        }
        Ok(launched_copies().map(|(_, copies)| copies))
    }

    /// Whether this rank speaks for the job.
    pub fn is_first(&self) -> bool {
        self.world.is_none_or(|it| it.rank() == 0)
    }

    /// A context in which commands are shared among the ranks.
    pub fn context(&self, threads: Option<usize>) -> Result<Context> {
        let context = Context::in_world(self.world, threads)?;
        context.ranks().compare("the ", &serde_json::json!({"command": self.command}))?;
        Ok(context)
    }

    /// Ends with the others. Returns the exit status, and the errors that this rank is to print.
    pub fn end(self, failure: Option<&Error>) -> (u8, Vec<String>) {
        let failure = failure.map(|error| (error.to_string(), error.exit_status()));
        let Some(world) = self.world else {
            return failure.map_or((0, Vec::new()), |(message, status)| (status, vec![message]));
        };
        let Ending { status, messages } = world.end(failure.as_ref().map(|it| (&*it.0, it.1)));
        (status, messages)
    }
}

fn join_world(timeout: Option<Duration>) -> Result<Option<&'static World>> {
    World::join(timeout).map_err(|error| match error {
        graphmill_cluster::Error::NeedlessTimeout => Error::usage(format!("--{error}")),
        _ => Error::new(ErrorKind::Io, error.to_string()),
    })
}
