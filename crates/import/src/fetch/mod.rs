//! Data sets by name: downloaded once, and unpacked into the cache.

mod transfer;
mod unpack;

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use graphmill_dataset::IoContext;
use graphmill_dataset::durable::StagedFolder;

pub(crate) use self::unpack::Archive;
use crate::{Error, Job, Result};

/// Names a server that has the archives under their own names, in place of the public hosts.
const MIRROR_VARIABLE: &str = "GRAPHMILL_MIRROR";
const OGB: &str = "https://snap.stanford.edu/ogb/data/nodeproppred";
const OGB_LSC: &str = "https://dgl-data.s3-accelerate.amazonaws.com/dataset/OGB-LSC";
const IGB: &str = "https://igb-public-awsopen.s3.amazonaws.com/igb-heterogeneous";

#[derive(Debug)]
pub(crate) struct Download {
    pub name: &'static str,
    host: &'static str,
    file: &'static str,
}

static DOWNLOADS: [Download; 9] = [
    Download { name: "ogbn-arxiv", host: OGB, file: "arxiv.zip" },
    Download { name: "ogbn-products", host: OGB, file: "products.zip" },
    Download { name: "ogbn-proteins", host: OGB, file: "proteins.zip" },
    Download { name: "ogbn-mag", host: OGB, file: "mag.zip" },
    Download { name: "ogbn-papers100M", host: OGB, file: "papers100M-bin.zip" },
    Download { name: "ogb-lsc-mag240m", host: OGB_LSC, file: "mag240m_kddcup2021.zip" },
    Download { name: "igb-het-tiny", host: IGB, file: "igb_heterogeneous_tiny.tar.gz" },
    Download { name: "igb-het-small", host: IGB, file: "igb_heterogeneous_small.tar.gz" },
    Download { name: "igb-het-medium", host: IGB, file: "igb_heterogeneous_medium.tar.gz" },
];

impl Download {
    pub fn names() -> impl Iterator<Item = &'static str> {
        DOWNLOADS.iter().map(|it| it.name)
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        DOWNLOADS.iter().find(|it| it.name.eq_ignore_ascii_case(name))
    }

    fn url(&self) -> String {
        let mirror = std::env::var(MIRROR_VARIABLE).ok().filter(|it| !it.is_empty());
        format!("{}/{}", mirror.as_deref().unwrap_or(self.host).trim_end_matches('/'), self.file)
    }
}

/// The folder that holds the unpacked files of `download`, which is fetched if need be.
pub(crate) fn downloaded(download: &Download, job: Job<'_>) -> Result<PathBuf> {
    let no_cache = "there is no home folder to download into; set GRAPHMILL_CACHE to a folder";
    let downloads = job.downloads.ok_or_else(|| Error::Usage(no_cache.into()))?;
    let (folder, archive) = (downloads.join(download.name), downloads.join(download.file));
    fs::create_dir_all(downloads).cannot("create", downloads)?;
    let _lock = wait_for_turn(&downloads.join(format!(".{}.lock", download.name)), job)?;
    if folder.exists() {
        return Ok(folder);
    }
    if !archive.exists() {
        transfer::fetch(&download.url(), &archive, job)?;
    }
    let (staged, kind) = (StagedFolder::create(&folder)?, Archive::by_name(&archive));
    match kind.expect("every download is an archive").unpack(
        &archive,
        staged.staging_path(),
        job.monitor,
    ) {
        Err(Error::Data(graphmill_dataset::Error::Invalid { problem, .. })) => {
            let _ = fs::remove_file(&archive);
            let url = transfer::printable(&download.url());
            return Err(Error::Network(format!(
                "{url}: {problem}; it is deleted, so the next try starts afresh"
            )));
        }
        result => result?,
    }
    staged.commit(false)?;
    let _ = fs::remove_file(&archive);
    Ok(folder)
}

/// Two processes must not append to one partial file.
fn wait_for_turn(path: &Path, job: Job<'_>) -> Result<File> {
    let lock = File::options().create(true).append(true).open(path).cannot("create", path)?;
    while let Err(TryLockError::WouldBlock) = lock.try_lock() {
        job.monitor.advance("waiting for another process's download", 0, 1)?;
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(lock)
}
