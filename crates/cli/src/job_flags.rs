//! The flags for running under `mpiexec` or `srun`, as one rank of several.

use std::time::Duration;

use clap::Args;

#[derive(Args)]
pub struct JobFlags {
    /// Under mpiexec or srun, the time within which a dead or stalled rank ends the job [default: 300]
    #[arg(long, display_order = 900, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
    let seconds = seconds.filter(|it| (1.0..=1e9).contains(it));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number of seconds, from 1 up".into())
}
