//! One file over HTTP, resumed and retried until it is whole.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use graphmill_dataset::{IoContext, Size, durable, require_disk};
use serde::{Deserialize, Serialize};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use crate::{Error, Job, Result};

/// Tries in a row that may bring nothing new. The pause between them doubles.
const MAX_TRIES: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const TIMEOUT: Duration = Duration::from_secs(30);

/// What the partial file is the start of.
#[derive(PartialEq, Serialize, Deserialize)]
struct Identity {
    bytes: u64,
    /// The `ETag`, or else the `Last-Modified`.
    version: Option<String>,
}

enum Failure {
    /// Another try may do better.
    Passing(String),
    Lasting(Error),
}

impl From<graphmill_dataset::Error> for Failure {
    fn from(error: graphmill_dataset::Error) -> Self {
        Self::Lasting(error.into())
    }
}

struct Transfer<'a> {
    agent: Agent,
    url: &'a str,
    job: Job<'a>,
    partial: PathBuf,
    identity: PathBuf,
}

/// `url` without any password in it.
pub(super) fn printable(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    match rest.split('/').next().and_then(|authority| authority.rfind('@')) {
        Some(at) => format!("{scheme}://{}", &rest[at + 1..]),
        None => url.into(),
    }
}

/// Downloads `url` to `path`, going on from whatever an earlier call left beside it.
pub(super) fn fetch(url: &str, path: &Path, job: Job<'_>) -> Result<()> {
    // ring lacks post-quantum key exchange, which public data does not need, and builds in seconds.
    #[allow(deprecated)]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    // The default configuration takes its proxy from the environment.
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .http_status_as_error(false)
        .user_agent(concat!("graphmill/", env!("CARGO_PKG_VERSION")))
        .timeout_resolve(Some(TIMEOUT))
        .timeout_connect(Some(TIMEOUT))
        .timeout_recv_response(Some(TIMEOUT))
        .timeout_per_read(Some(TIMEOUT));
    let beside = |suffix: &str| PathBuf::from(format!("{}.{suffix}", path.display()));
    let (partial, identity) = (beside("part"), beside("part.json"));
    let transfer = Transfer { agent: config.build().new_agent(), url, job, partial, identity };

    let (mut furthest, mut tries) = (transfer.bytes_held(), 0);
    while let Err(failure) = transfer.attempt() {
        let cause = match failure {
            Failure::Lasting(error) => return Err(error),
            Failure::Passing(cause) => cause,
        };
        tries = if transfer.bytes_held() > furthest { 1 } else { tries + 1 };
        furthest = furthest.max(transfer.bytes_held());
        if tries == MAX_TRIES {
            return Err(transfer.error(&format!(
                "{cause}, {MAX_TRIES} times; the same command goes on from here"
            )));
        }
        (job.announce)(&format!("{cause}; trying again"));
        let until = Instant::now() + FIRST_PAUSE * (1 << (tries - 1));
        while Instant::now() < until {
            job.monitor.check()?;
            std::thread::sleep(Duration::from_millis(25));
        }
    }
    fs::rename(&transfer.partial, path).cannot("create", path)?;
    let _ = fs::remove_file(&transfer.identity);
    Ok(())
}

impl Transfer<'_> {
    fn bytes_held(&self) -> u64 {
        fs::metadata(&self.partial).map_or(0, |it| it.len())
    }

    fn error(&self, cause: &str) -> Error {
        Error::Network(format!(
            "cannot download {}: {cause}. An archive that you fetch yourself can be given in place of the name",
            printable(self.url)
        ))
    }

    fn start_afresh(&self, cause: &str) -> Failure {
        let _ = fs::remove_file(&self.partial);
        Failure::Passing(cause.into())
    }

    fn attempt(&self) -> Result<(), Failure> {
        let known = durable::read_text(&self.identity).ok();
        let known: Option<Identity> = known.and_then(|text| serde_json::from_str(&text).ok());
        let held = if known.is_some() { self.bytes_held() } else { 0 };
        if known.as_ref().is_some_and(|it| it.bytes == held && held > 0) {
            return Ok(());
        }
        let mut request = self.agent.get(self.url).header("Accept-Encoding", "identity");
        if held > 0 {
            request = request.header("Range", format!("bytes={held}-"));
        }
        let response = request.call().map_err(|error| match error {
            ureq::Error::BadUri(_) | ureq::Error::Http(_) | ureq::Error::TooManyRedirects => {
                Failure::Lasting(self.error(&error.to_string()))
            }
            _ => Failure::Passing(error.to_string()),
        })?;

        let header = |name: &str| response.headers().get(name).and_then(|it| it.to_str().ok());
        let (status, range) = (response.status(), format!("bytes {held}-"));
        let (start, bytes) = match status.as_u16() {
            200 => (0, header("Content-Length")),
            206 => match header("Content-Range").and_then(|it| it.strip_prefix(&range)) {
                Some(rest) => (held, rest.split('/').nth(1)),
                None => {
                    return Err(
                        self.start_afresh("the server sent another part than was asked for")
                    );
                }
            },
            416 => return Err(self.start_afresh("the file has changed on the server")),
            408 | 429 | 500.. => {
                return Err(Failure::Passing(format!("the server answered {status}")));
            }
            _ => {
                return Err(Failure::Lasting(self.error(&format!("the server answered {status}"))));
            }
        };
        let bytes = bytes.and_then(|it| it.parse().ok()).filter(|&bytes| bytes > start);
        let bytes = bytes
            .ok_or_else(|| Failure::Lasting(self.error("the server does not state its size")))?;
        let identity =
            Identity { bytes, version: header("ETag").or(header("Last-Modified")).map(Into::into) };
        if start > 0 && known.as_ref() != Some(&identity) {
            return Err(self.start_afresh("the file has changed on the server"));
        }
        // The unpacked files are no smaller than the archive.
        let folder = self.partial.parent().unwrap_or(&self.partial);
        require_disk(folder, (bytes - start).saturating_add(bytes), "downloading and unpacking")?;

        let file = File::options().create(true).append(true).open(&self.partial);
        let file =
            file.and_then(|it| it.set_len(start).map(|()| it)).cannot("create", &self.partial)?;
        durable::write(&self.identity, serde_json::json!(identity).to_string().as_bytes())?;
        (self.job.announce)(&match start {
            0 => format!("downloading {} ({})", printable(self.url), Size(bytes)),
            _ => format!("resuming the download at {} of {}", Size(start), Size(bytes)),
        });
        self.receive(response.into_body().into_reader().take(bytes - start), file, start, bytes)
    }

    fn receive(
        &self,
        mut body: impl Read,
        mut file: File,
        mut held: u64,
        bytes: u64,
    ) -> Result<(), Failure> {
        let mut buffer = vec![0; 1 << 18];
        while held < bytes {
            self.job.monitor.advance("downloading", held, bytes)?;
            let count = match body.read(&mut buffer) {
                Ok(0) => return Err(Failure::Passing("the transfer ended early".into())),
                Err(error) => return Err(Failure::Passing(format!("the transfer broke: {error}"))),
                Ok(count) => count,
            };
            file.write_all(&buffer[..count]).cannot("write", &self.partial)?;
            held += count as u64;
        }
        Ok(file.sync_all().cannot("write", &self.partial)?)
    }
}
