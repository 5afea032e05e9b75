//! Data sets by name: downloaded once, and unpacked into the cache.

mod checksum;
mod client;
mod partial;
mod proxy;
mod retry;
mod room;
mod transfer;
mod unpack;

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use graphmill_base::IoContext;
use graphmill_base::durable::StagedFolder;
use ureq::http::Uri;

use self::partial::Partial;
use self::room::{Kept, Room};
pub(crate) use self::unpack::Archive;
use crate::{Error, ImportJob, ImportOptions, Result, invalid};

/// Names a server that has the archives under their own names, in place of the public hosts.
const MIRROR_VARIABLE: &str = "GRAPHMILL_MIRROR";
const OGB: &str = "https://snap.stanford.edu/ogb/data/nodeproppred";
const OGB_LINKS: &str = "https://snap.stanford.edu/ogb/data/linkproppred";
const OGB_LSC: &str = "https://dgl-data.s3-accelerate.amazonaws.com/dataset/OGB-LSC";
const IGB: &str = "https://igb-public-awsopen.s3.amazonaws.com/igb-heterogeneous";

#[derive(Debug)]
pub(crate) struct Download {
    pub name: &'static str,
    host: &'static str,
    file: &'static str,
    /// As the makers publish it, if they do.
    md5: Option<&'static str>,
    kept: Kept,
}

/// From <https://ogb.stanford.edu/docs/lsc/mag240m/>: 121 million papers with 768 features, and 1.3
/// billion citations. A feature takes 2 bytes. A citation takes 16 unpacked, and 4 once imported.
const MAG240M: Kept = {
    let features = 121_000_000 * 768 * 2;
    let citations = 1_300_000_000;
    Kept { unpacked: features + 16 * citations, imported: features + 4 * citations }
};

// MAG240M's MD5 is from https://github.com/snap-stanford/ogb/issues/127, and IGB's are from
// `igb/download.py` in https://github.com/IllinoisGraphBenchmark/IGB-Datasets.
static DOWNLOADS: [Download; 15] = [
    Download::new("ogbn-arxiv", OGB, "arxiv.zip"),
    Download::new("ogbn-products", OGB, "products.zip"),
    Download::new("ogbn-proteins", OGB, "proteins.zip"),
    Download::new("ogbn-mag", OGB, "mag.zip"),
    Download::new("ogbn-papers100M", OGB, "papers100M-bin.zip"),
    Download::new("ogbl-collab", OGB_LINKS, "collab.zip"),
    Download::new("ogbl-ppa", OGB_LINKS, "ppassoc.zip"),
    Download::new("ogbl-ddi", OGB_LINKS, "ddi.zip"),
    Download::new("ogbl-citation2", OGB_LINKS, "citation-v2.zip"),
    Download::new("ogbl-biokg", OGB_LINKS, "biokg.zip"),
    Download::new("ogbl-wikikg2", OGB_LINKS, "wikikg-v2.zip"),
    Download::new("ogb-lsc-mag240m", OGB_LSC, "mag240m_kddcup2021.zip")
        .with_md5("bd61c9446f557fbe4430d9a7ce108b34")
        .keeping(MAG240M),
    Download::new("igb-het-tiny", IGB, "igb_heterogeneous_tiny.tar.gz")
        .with_md5("83fbc1091497ff92cf20afe82fae0ade"),
    Download::new("igb-het-small", IGB, "igb_heterogeneous_small.tar.gz")
        .with_md5("2f42077be60a074aec24f7c60089e1bd"),
    Download::new("igb-het-medium", IGB, "igb_heterogeneous_medium.tar.gz")
        .with_md5("7f0df4296eca36553ff3a6a63abbd347"),
];

impl Download {
    const fn new(name: &'static str, host: &'static str, file: &'static str) -> Self {
        Self { name, host, file, md5: None, kept: Kept::UNKNOWN }
    }

    const fn with_md5(self, md5: &'static str) -> Self {
        Self { md5: Some(md5), ..self }
    }

    const fn keeping(self, kept: Kept) -> Self {
        Self { kept, ..self }
    }

    pub fn names() -> impl Iterator<Item = &'static str> {
        DOWNLOADS.iter().map(|it| it.name)
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        DOWNLOADS.iter().find(|it| it.name.eq_ignore_ascii_case(name))
    }

    fn url(&self) -> Result<Uri> {
        let mirror = std::env::var(MIRROR_VARIABLE).ok().filter(|it| !it.is_empty());
        let host = mirror.as_deref().unwrap_or(self.host).trim_end_matches('/');
        let url = format!("{host}/{}", self.file).parse::<Uri>().ok();
        // The value is not shown, since it may hold a password.
        url.filter(|it| matches!(it.scheme_str(), Some("http" | "https"))).ok_or_else(|| {
            Error::Network(format!(
                "cannot download {}: {MIRROR_VARIABLE} is not an http:// or https:// URL",
                self.file
            ))
        })
    }

    fn archive(&self) -> Archive {
        Archive::by_name(self.file.as_ref()).expect("every download is an archive")
    }

    /// Unpacks `archive` as `folder`, which appears whole or not at all.
    fn unpack(&self, archive: &Path, folder: &Path, job: ImportJob<'_>) -> Result<()> {
        let staged = StagedFolder::create(folder)?;
        self.archive().unpack(archive, staged.staging_path(), job.monitor)?;
        staged.commit(false)?;
        Ok(())
    }
}

/// The folder that holds the unpacked files of `download`, which is fetched if need be.
pub(crate) fn downloaded(
    download: &Download,
    options: &ImportOptions,
    job: ImportJob<'_>,
) -> Result<PathBuf> {
    let no_cache = "there is no home folder to download into; set GRAPHMILL_CACHE to a folder";
    let downloads = job.downloads.ok_or_else(|| Error::Usage(no_cache.into()))?;
    let folder = downloads.join(download.name);
    fs::create_dir_all(downloads).cannot("create", downloads)?;
    let _lock = wait_for_turn(&downloads.join(format!(".{}.lock", download.name)), job)?;
    if folder.exists() {
        return Ok(folder);
    }
    // What we fetch never gets the archive's own name, so a file of that name is the user's.
    let archive = downloads.join(download.file);
    if archive.exists() {
        unpack_users_archive(download, &archive, &folder, job)?;
    } else {
        // With --link, the features stay in the unpacked files.
        let imported = if options.link { 0 } else { download.kept.imported };
        let room = Room { kept: Kept { imported, ..download.kept }, downloads, out: job.out };
        fetch_and_unpack(download, &Partial::of(&archive), &room, &folder, job)?;
    }
    Ok(folder)
}

fn unpack_users_archive(
    download: &Download,
    archive: &Path,
    folder: &Path,
    job: ImportJob<'_>,
) -> Result<()> {
    if let Some(difference) = checksum::difference(archive, download.md5, job.monitor)? {
        (job.announce)(&format!("{}: {difference}; it is used all the same", archive.display()));
    }
    match download.unpack(archive, folder, job) {
        Err(Error::Data(graphmill_base::Error::Invalid { problem, .. })) => {
            let advice = "it is left as it is; move it away to have it downloaded";
            return Err(invalid(archive, format!("{problem}; {advice}")));
        }
        result => result?,
    }
    (job.announce)(&format!("{} is unpacked, and no longer needed", archive.display()));
    Ok(())
}

fn fetch_and_unpack(
    download: &Download,
    partial: &Partial,
    room: &Room<'_>,
    folder: &Path,
    job: ImportJob<'_>,
) -> Result<()> {
    let url = download.url()?;
    transfer::fetch(&url, download.archive(), partial, room, job)?;
    if let Some(difference) = checksum::difference(partial.path(), download.md5, job.monitor)? {
        let url = client::printable(&url);
        if url.starts_with(download.host) {
            // It is kept, since it may have taken hours and the makers' figure may be out of date.
            return Err(Error::Network(format!(
                "{url}: {difference}; delete {} to download it again, or rename it to {} to use it",
                partial.path().display(),
                download.file
            )));
        }
        // A mirror may have packed the same files anew.
        (job.announce)(&format!("{url}: {difference}; it is used all the same"));
    }
    match download.unpack(partial.path(), folder, job) {
        Err(Error::Data(graphmill_base::Error::Invalid { problem, .. })) => {
            partial.remove();
            return Err(Error::Network(format!(
                "{}: {problem}; it is deleted, so the next try starts afresh",
                client::printable(&url)
            )));
        }
        result => result?,
    }
    partial.remove();
    Ok(())
}

/// Two processes must not append to one partial file.
fn wait_for_turn(path: &Path, job: ImportJob<'_>) -> Result<File> {
    let lock = File::options().create(true).append(true).open(path).cannot("create", path)?;
    while let Err(TryLockError::WouldBlock) = lock.try_lock() {
        job.monitor.advance("waiting for another process's download", 0, 1)?;
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(lock)
}
