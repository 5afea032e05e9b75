//! One archive over HTTP, resumed and retried until it is whole.
//!
//! What has been fetched is given up only for the start of another archive. A proxy or a sign-in
//! page may answer in the server's place with any status, so no status is reason enough.

use std::io::{self, Read, Write};
use std::time::Duration;

use graphmill_base::{IoContext, Size};
use ureq::http::{Response, StatusCode, Uri};
use ureq::{Agent, Body};

use super::client::{self, printable};
use super::partial::{Identity, Partial};
use super::retry::{self, MAX_TRIES, MAX_WAIT};
use super::room::Room;
use super::{Archive, proxy};
use crate::{Error, ImportJob, Result};

/// A reply of unknown size has the disk checked each time that this many more bytes have come.
const DISK_CHECK_BYTES: u64 = 64 << 20;

enum Failure {
    /// Another try may do better.
    Passing(String),
    /// The server has said when to try again.
    Busy {
        status: StatusCode,
        wait: Duration,
    },
    /// The reply does not continue what is held, so the next try asks for the whole file.
    CannotResume(&'static str),
    Lasting(Error),
}

impl From<graphmill_base::Error> for Failure {
    fn from(error: graphmill_base::Error) -> Self {
        Self::Lasting(error.into())
    }
}

/// A reply that carries the file, or the rest of it.
struct Reply {
    identity: Identity,
    /// Where in the file its body begins.
    start: u64,
    /// Whether a body that breaks off can be told from a whole one.
    has_clear_end: bool,
    body: Box<dyn Read>,
}

struct Transfer<'a> {
    agent: Agent,
    url: &'a Uri,
    kind: Archive,
    partial: &'a Partial,
    room: &'a Room<'a>,
    job: ImportJob<'a>,
}

/// Downloads `url` into `partial`, going on from whatever an earlier call left there.
pub(super) fn fetch(
    url: &Uri,
    kind: Archive,
    partial: &Partial,
    room: &Room<'_>,
    job: ImportJob<'_>,
) -> Result<()> {
    if partial.identity().is_some_and(|it| it.bytes == Some(partial.bytes_held())) {
        return Ok(());
    }
    let proxy = proxy::choose(url, job).map_err(|problem| cannot_download(url, &problem))?;
    let transfer = Transfer { agent: client::agent(proxy), url, kind, partial, room, job };

    let mut furthest = partial.bytes_held();
    let mut tries = 0;
    let mut may_resume = true;
    while let Err(failure) = transfer.attempt(may_resume) {
        tries = if partial.bytes_held() > furthest { 1 } else { tries + 1 };
        furthest = furthest.max(partial.bytes_held());
        may_resume = !matches!(failure, Failure::CannotResume(_));
        let mut pause = retry::pause_after(tries);
        let cause = match failure {
            Failure::Lasting(error) => return Err(error),
            Failure::Passing(cause) => cause,
            Failure::CannotResume(cause) => cause.into(),
            Failure::Busy { status, wait } => {
                pause = pause.max(wait);
                format!("the server answered {status}, and asks for a wait of {} s", wait.as_secs())
            }
        };
        let later = "the same command goes on from here";
        if pause > MAX_WAIT {
            let limit = MAX_WAIT.as_secs();
            return Err(cannot_download(
                url,
                &format!("{cause}, over the limit of {limit} s; {later}"),
            ));
        }
        if tries == MAX_TRIES {
            return Err(cannot_download(url, &format!("{cause}, {MAX_TRIES} times; {later}")));
        }
        (job.announce)(&format!("{cause}; trying again"));
        retry::wait(pause, job.monitor)?;
    }
    Ok(())
}

fn cannot_download(url: &Uri, cause: &str) -> Error {
    Error::Network(format!(
        "cannot download {}: {cause}. An archive that you fetch yourself can be given in place of the name",
        printable(url)
    ))
}

fn broke(error: io::Error) -> Failure {
    Failure::Passing(format!("the transfer broke: {error}"))
}

impl Transfer<'_> {
    fn lasting(&self, cause: &str) -> Failure {
        Failure::Lasting(cannot_download(self.url, cause))
    }

    fn attempt(&self, may_resume: bool) -> Result<(), Failure> {
        let known = self.partial.identity();
        let held = if known.is_some() { self.partial.bytes_held() } else { 0 };
        let asked_start = if may_resume { held } else { 0 };
        let mut reply = self.read_head(self.request(asked_start)?, asked_start)?;

        let is_same_file = known.is_some_and(|it| it.matches(&reply.identity));
        if reply.start > 0 && !is_same_file {
            return Err(Failure::CannotResume("the file has changed on the server"));
        }
        if reply.start == 0 && held > 0 {
            self.require_archive(&mut reply)?;
        }
        if !reply.has_clear_end {
            return Err(self.lasting("the server does not state its size"));
        }
        let kept = if is_same_file { held } else { 0 };
        let size = match reply.identity.bytes {
            Some(bytes) => {
                let needed = self.room.require(kept, bytes)?;
                format!(
                    "{}; with its import, it needs {} of disk or more",
                    Size(bytes),
                    Size(needed)
                )
            }
            None => "a size that is not stated".into(),
        };
        (self.job.announce)(&match kept {
            0 => format!("downloading {} ({size})", printable(self.url)),
            _ => format!("resuming the download at {} of {size}", Size(kept)),
        });
        self.skip_to(kept, &mut reply)?;
        self.receive(reply)
    }

    fn request(&self, start: u64) -> Result<Response<Body>, Failure> {
        let mut request = self.agent.get(self.url).header("Accept-Encoding", "identity");
        if start > 0 {
            request = request.header("Range", format!("bytes={start}-"));
        }
        request.call().map_err(|error| match error {
            ureq::Error::BadUri(_) | ureq::Error::Http(_) | ureq::Error::TooManyRedirects => {
                self.lasting(&error.to_string())
            }
            _ => Failure::Passing(error.to_string()),
        })
    }

    fn read_head(&self, response: Response<Body>, asked_start: u64) -> Result<Reply, Failure> {
        let header = |name: &str| response.headers().get(name).and_then(|it| it.to_str().ok());
        let status = response.status();
        let answered = format!("the server answered {status}");
        let bytes = match status.as_u16() {
            200 => response.body().content_length(),
            206 => {
                let asked = format!("bytes {asked_start}-");
                let rest = header("Content-Range").and_then(|it| it.strip_prefix(&asked));
                let other_part = "the server sent another part than was asked for";
                let rest = rest.ok_or(Failure::CannotResume(other_part))?;
                rest.split_once('/').and_then(|(_, total)| total.parse().ok())
            }
            416 => return Err(Failure::CannotResume("the file has changed on the server")),
            408 | 429 | 500.. => {
                return Err(match header("Retry-After").and_then(retry::asked_wait) {
                    Some(wait) => Failure::Busy { status, wait },
                    None => Failure::Passing(answered),
                });
            }
            _ => return Err(self.lasting(&answered)),
        };
        let start = if status == StatusCode::PARTIAL_CONTENT { asked_start } else { 0 };
        let bytes = bytes.filter(|&bytes| bytes > start);
        let version = header("ETag").or(header("Last-Modified")).map(Into::into);
        let is_chunked =
            header("Transfer-Encoding").is_some_and(|it| it.eq_ignore_ascii_case("chunked"));
        Ok(Reply {
            identity: Identity { bytes, version },
            start,
            has_clear_end: bytes.is_some() || is_chunked,
            body: Box::new(response.into_body().into_reader()),
        })
    }

    /// Looks at the first bytes of a reply that would take the place of what is held.
    fn require_archive(&self, reply: &mut Reply) -> Result<(), Failure> {
        let mut first = Vec::new();
        reply.body.by_ref().take(2).read_to_end(&mut first).map_err(broke)?;
        if !self.kind.can_start_with(&first) {
            let cause = "the reply is not the archive, but perhaps a proxy's or a sign-in page";
            return Err(Failure::Passing(cause.into()));
        }
        let rest = std::mem::replace(&mut reply.body, Box::new(io::empty()));
        reply.body = Box::new(io::Cursor::new(first).chain(rest));
        Ok(())
    }

    /// A server that ignores ranges sends again what is held. That is read and dropped.
    fn skip_to(&self, position: u64, reply: &mut Reply) -> Result<(), Failure> {
        while reply.start < position {
            self.job.monitor.advance("passing what is downloaded", reply.start, position)?;
            let mut piece = reply.body.by_ref().take((position - reply.start).min(1 << 18));
            match io::copy(&mut piece, &mut io::sink()).map_err(broke)? {
                0 => return Err(Failure::Passing("the transfer ended early".into())),
                count => reply.start += count,
            }
        }
        Ok(())
    }

    fn receive(&self, reply: Reply) -> Result<(), Failure> {
        let Reply { identity, start, body, .. } = reply;
        let path = self.partial.path();
        let mut file = self.partial.open_after(start)?;
        self.partial.record(&identity)?;

        let mut body = body.take(identity.bytes.map_or(u64::MAX, |it| it.saturating_sub(start)));
        let mut buffer = vec![0; 1 << 18];
        let mut held = start;
        let mut next_disk_check = start;
        loop {
            self.job.monitor.advance("downloading", held, identity.bytes.unwrap_or(held + 1))?;
            if identity.bytes.is_none() && held >= next_disk_check {
                next_disk_check = held + DISK_CHECK_BYTES;
                self.room.require(held, next_disk_check)?;
            }
            let count = body.read(&mut buffer).map_err(broke)?;
            if count == 0 {
                break;
            }
            file.write_all(&buffer[..count]).cannot("write", path)?;
            held += count as u64;
        }
        if identity.bytes.is_some_and(|bytes| held < bytes) {
            return Err(Failure::Passing("the transfer ended early".into()));
        }
        file.sync_all().cannot("write", path)?;
        // The size tells a later command that nothing is missing.
        Ok(self.partial.record(&Identity { bytes: Some(held), ..identity })?)
    }
}
