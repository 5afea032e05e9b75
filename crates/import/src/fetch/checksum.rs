//! Comparing an archive with the MD5 that its makers publish.

use std::io::Read;
use std::path::Path;

use graphmill_base::{IoContext, Monitor, Result, durable};

/// Says how the MD5 of `archive` differs from the `published` one, if there is one and it does.
pub(super) fn difference(
    archive: &Path,
    published: Option<&str>,
    monitor: Monitor<'_>,
) -> Result<Option<String>> {
    let Some(published) = published else { return Ok(None) };
    let found = md5_of(archive, monitor)?;
    Ok((found != published).then(|| format!("its MD5 is {found}, and its makers give {published}")))
}

fn md5_of(path: &Path, monitor: Monitor<'_>) -> Result<String> {
    let mut file = durable::open_file(path)?;
    let length = file.metadata().cannot("read", path)?.len();
    let mut digest = md5::Context::new();
    let mut buffer = vec![0; 1 << 20];
    let mut done = 0;
    loop {
        monitor.advance("checking the MD5", done, length)?;
        let count = file.read(&mut buffer).cannot("read", path)?;
        if count == 0 {
            return Ok(format!("{:x}", digest.finalize()));
        }
        digest.consume(&buffer[..count]);
        done += count as u64;
    }
}
