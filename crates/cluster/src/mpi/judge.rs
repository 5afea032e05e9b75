//! Deciding from the heartbeats that a job is lost, and whom to blame.

use std::time::Duration;

use super::differences::name_ranks;

/// The most of the timeout that is set aside for the launcher to end the job.
const MARGIN: Duration = Duration::from_secs(6);

/// What a rank says of itself.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Report {
    /// A count that grows as it works.
    pub progress: u64,
    pub waiting: bool,
    pub long_work: bool,
    pub ending: bool,
}

/// What is known of a rank that is watched.
#[derive(Default)]
struct Watched {
    host: String,
    report: Report,
    silence: Duration,
}

/// Rank 0 watches every rank; the others watch rank 0.
pub struct Judge {
    rank: usize,
    watched: Vec<Watched>,
    /// For how long ranks have waited with no progress anywhere.
    standstill: Duration,
}

impl Judge {
    /// `hosts` are those of the ranks to watch, from rank 0 on.
    pub fn new(rank: usize, hosts: Vec<String>) -> Self {
        let watched = hosts.into_iter().map(|host| Watched { host, ..Watched::default() });
        Self { rank, watched: watched.collect(), standstill: Duration::ZERO }
    }

    pub fn hear(&mut self, rank: usize, report: Report) {
        let watched = &mut self.watched[rank];
        if report.progress != watched.report.progress {
            self.standstill = Duration::ZERO;
        }
        (watched.report, watched.silence) = (report, Duration::ZERO);
    }

    /// Lets `time` pass, and returns the reason to end the job, if there is one.
    pub fn pass(&mut self, time: Duration, timeout: Duration) -> Option<String> {
        self.watched.iter_mut().for_each(|it| it.silence += time);
        let any = |is: fn(&Report) -> bool| self.watched.iter().any(|it| is(&it.report));
        let stands = self.rank == 0 && any(|it| it.waiting) && !any(|it| it.long_work);
        self.standstill = if stands { self.standstill + time } else { Duration::ZERO };

        // Rank 0 speaks first and rank 1 next, so that one fault gets one message.
        let patience = timeout - (timeout / 2).min(MARGIN) * (4 - self.rank.min(2) as u32) / 4;
        let lost = self.watched.iter().any(|it| it.silence >= patience);
        if !lost && self.standstill < patience {
            return None;
        }
        // The last report of a rank that has gone quiet says nothing about it now.
        let problem = if let Some(ranks) = self.name(|it| it.silence >= patience / 2) {
            format!(
                "rank {} hears no more from {ranks}: the process was killed or stopped, or the \
                 link is down",
                self.rank
            )
        } else if let Some(ranks) = self.name(|it| !it.report.waiting) {
            format!("{ranks} made no progress while the others waited")
        } else if let Some(ranks) = self.name(|it| it.report.ending) {
            format!("{ranks} finished while the others still waited in an exchange")
        } else {
            format!("{} all waited for each other, with no progress", self.name(|_| true)?)
        };
        let seconds = timeout.as_secs_f64();
        Some(format!(
            "{problem}; ending the job within --timeout ({seconds} s), which can be raised if \
             it was only slow"
        ))
    }

    /// Such as "ranks 2-3 (node7)".
    fn name(&self, blamed: impl Fn(&Watched) -> bool) -> Option<String> {
        let ranks: Vec<_> =
            (0..self.watched.len()).filter(|&it| blamed(&self.watched[it])).collect();
        let mut hosts: Vec<_> = ranks.iter().map(|&it| self.watched[it].host.as_str()).collect();
        hosts.dedup();
        if hosts.len() > 4 {
            hosts.splice(4.., ["..."]);
        }
        (!ranks.is_empty()).then(|| format!("{} ({})", name_ranks(&ranks), hosts.join(", ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDLE: Report = Report { progress: 0, waiting: false, long_work: false, ending: false };
    const WAITING: Report = Report { waiting: true, ..IDLE };

    /// The second at which `rank` ends a job with a timeout of 60 s, and why.
    fn verdict(rank: usize, beats: impl Fn(u64) -> [Option<Report>; 3]) -> Option<(u64, String)> {
        let hosts = &["a", "b", "c"].map(String::from)[..if rank == 0 { 3 } else { 1 }];
        let mut judge = Judge::new(rank, hosts.to_vec());
        (1..500).find_map(|second| {
            let beats = beats(second).into_iter().take(hosts.len()).enumerate();
            beats.filter_map(|(from, it)| Some((from, it?))).for_each(|it| judge.hear(it.0, it.1));
            Some((second, judge.pass(Duration::from_secs(1), Duration::from_secs(60))?))
        })
    }

    #[test]
    fn the_right_rank_is_blamed_within_the_timeout() {
        let (long, ending) =
            (Report { long_work: true, ..IDLE }, Report { ending: true, ..WAITING });
        for (beats, expected) in [
            ([Some(long), None, Some(IDLE)], "hears no more from rank 1 (b)"),
            ([WAITING, WAITING, IDLE].map(Some), "rank 2 (c) made no progress"),
            ([ending, WAITING, WAITING].map(Some), "rank 0 (a) finished while"),
            ([Some(WAITING); 3], "ranks 0-2 (a, b, c) all waited"),
        ] {
            let (second, message) = verdict(0, |_| beats).unwrap();
            assert!(second == 54 && message.contains(expected), "{second}: {message}");
        }
    }

    #[test]
    fn a_silent_rank_0_is_reported_by_rank_1_first() {
        assert_eq!([1, 2, 900].map(|rank| verdict(rank, |_| [None; 3]).unwrap().0), [56, 57, 57]);
    }

    #[test]
    fn progress_long_work_and_nobody_waiting_are_no_faults() {
        let slow = |second| Report { progress: second / 50, ..IDLE };
        assert_eq!(verdict(0, |second| [WAITING, slow(second), IDLE].map(Some)), None);
        let long = Report { long_work: true, ..IDLE };
        assert_eq!(verdict(0, |_| [WAITING, IDLE, long].map(Some)), None);
        assert_eq!(verdict(0, |_| [Some(IDLE); 3]), None);
        assert_eq!(verdict(1, |_| [Some(WAITING); 3]), None);
    }
}
