//! Recognising what the user has, and handing it to its reader.

use std::io;
use std::path::{Path, PathBuf};

use graphmill_base::IoContext;
use graphmill_dataset::Dataset;

use crate::builder::Builder;
use crate::fetch::{self, Archive, Download};
use crate::files::{KeptSources, open_source, refuse_leftovers};
use crate::layouts::{self, Layout, demo_links, demo_shop};
use crate::options::DATA_FLAGS;
use crate::tables::{self, Schema};
use crate::{Error, ImportJob, ImportOptions, Imported, Result, Tables, TaskType, invalid, links};

const DEMO: &str = "demo";

/// Something that can be imported.
#[derive(Debug)]
pub struct Source {
    kind: Kind,
    /// What finds it again from any working folder: an absolute path, or a name.
    origin: PathBuf,
}

#[derive(Debug)]
enum Kind {
    Demo,
    DemoLinks,
    DemoShop,
    Dataset(PathBuf),
    Download(&'static Download),
    Archive(Archive, PathBuf),
    Layout(Layout, PathBuf),
    Tables(Box<Schema>),
}

fn absolute(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

impl Source {
    /// Recognises the file or folder at `path`, or else the name that it is.
    pub fn detect(path: &Path) -> Result<Self> {
        let name = path.to_str().unwrap_or_default();
        let named = match name {
            DEMO => Some(Kind::Demo),
            demo_links::NAME => Some(Kind::DemoLinks),
            demo_shop::NAME => Some(Kind::DemoShop),
            _ => Download::named(name).map(Kind::Download),
        };
        match (Self::detect_on_disk(path), named) {
            (Ok(kind), _) => Ok(Self { kind, origin: absolute(path) }),
            // As its makers spell it, so that the cache holds it once.
            (Err(_), Some(Kind::Download(download))) => {
                Ok(Self { kind: Kind::Download(download), origin: download.name.into() })
            }
            (Err(_), Some(kind)) => Ok(Self { kind, origin: path.into() }),
            (Err(error), None) => Err(error),
        }
    }

    fn detect_on_disk(path: &Path) -> Result<Kind> {
        if Dataset::is_at(path) {
            Ok(Kind::Dataset(path.into()))
        } else if path.is_dir() {
            let (layout, place) = Layout::find(path)?;
            Ok(Kind::Layout(layout, place))
        } else if !path.exists() {
            let names = Download::names()
                .chain([demo_links::NAME, demo_shop::NAME])
                .collect::<Vec<_>>()
                .join(", ");
            let cause = format!("no such file or folder, and none of the names {DEMO}, {names}");
            Ok(Err(io::Error::new(io::ErrorKind::NotFound, cause)).cannot("open", path)?)
        } else if let Some(archive) = Archive::by_name(path) {
            Ok(Kind::Archive(archive, path.into()))
        } else if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml")) {
            Schema::read(path).map(|schema| Kind::Tables(schema.into()))
        } else if let Some(layout) = Layout::of_file(path)? {
            Ok(Kind::Layout(layout, path.into()))
        } else {
            let problem = "not a graph in one file (.npz, .pt), an archive (.zip, .tar, .tar.gz) \
                           or a schema (.toml); a table is read with \
                           `graphmill import --nodes FILE --edges FILE`";
            Err(invalid(path, problem))
        }
    }

    /// A table of edges, and perhaps one of nodes.
    pub fn tables(tables: &Tables) -> Self {
        let origin = absolute(tables.nodes.as_ref().unwrap_or(&tables.edges));
        Self { kind: Kind::Tables(Schema::of(tables).into()), origin }
    }

    /// What finds it again from any working folder: an absolute path, or a name.
    pub fn origin(&self) -> &Path {
        &self.origin
    }

    /// The files and folders of the user's that an import reads.
    pub fn parts(&self) -> Vec<PathBuf> {
        self.parts_as_given().iter().map(|part| absolute(part)).collect()
    }

    /// The same, under the paths that readers open them by.
    fn parts_as_given(&self) -> Vec<PathBuf> {
        match &self.kind {
            Kind::Demo | Kind::DemoLinks | Kind::DemoShop | Kind::Download(_) => Vec::new(),
            Kind::Archive(_, path) | Kind::Dataset(path) => vec![path.clone()],
            Kind::Layout(layout, place) => layout.parts(place),
            Kind::Tables(schema) => schema.files().chain([self.origin.clone()]).collect(),
        }
    }

    /// Whether its convention is to add the reverse edges. An archive's is not known yet.
    pub fn is_undirected_by_default(&self) -> Option<bool> {
        match &self.kind {
            Kind::Demo | Kind::DemoLinks | Kind::DemoShop | Kind::Download(_) => Some(true),
            Kind::Archive(..) | Kind::Dataset(_) => None,
            Kind::Layout(layout, _) => Some(layout.is_undirected_by_default()),
            Kind::Tables(schema) => Some(schema.directed != Some(true)),
        }
    }

    /// Whether its pairs keep their direction unless an undirected graph is asked for, although
    /// it gets reverse edges by default.
    pub fn has_triples(&self) -> bool {
        matches!(&self.kind, Kind::Tables(schema) if schema.has_triples())
    }

    /// Changes whenever the same source would give another data set, so that caches are refilled.
    /// It goes by the kind of source, since importing a large download again takes hours.
    pub fn import_version(&self) -> u32 {
        match &self.kind {
            Kind::Demo | Kind::DemoLinks | Kind::DemoShop | Kind::Download(_) => 2,
            Kind::Archive(..) | Kind::Dataset(_) | Kind::Layout(..) | Kind::Tables(_) => 3,
        }
    }

    /// The name that the data set will have.
    pub fn name(&self) -> String {
        let name = self.origin.file_name().unwrap_or("data".as_ref()).to_string_lossy();
        let is_file = match self.kind {
            Kind::Archive(..) | Kind::Tables(_) => true,
            Kind::Layout(Layout::Npz | Layout::Torch, _) => self.origin.is_file(),
            _ => false,
        };
        let stem = name.split('.').next().filter(|stem| is_file && !stem.is_empty());
        stem.unwrap_or(&name).into()
    }

    /// Writes the data set. A failure leaves its place as it was.
    pub fn import(&self, options: &ImportOptions, job: ImportJob<'_>) -> Result<Imported> {
        options.check()?;
        let mut parts = self.parts_as_given();
        if let Some(edges) = &options.edges {
            self.check_replacing(edges, options)?;
            parts.extend(Schema::of(edges).files());
        }
        refuse_leftovers(&parts, job.out)?;
        let mut builder = Builder::new(&self.name(), options.clone(), job)?;
        let sources = KeptSources::open(&parts, job.out)?;
        builder.writer.set_sources(parts.iter().map(|part| absolute(part)).collect());
        let mut unpacked = None;
        let read = self.read(options, &mut builder, &mut unpacked);
        // A file that changes under a reader makes it fail in many ways, of which this is the cause.
        sources.check_unchanged()?;
        read?;
        // In this order: an open file keeps its room on the disk, and on NFS cannot be deleted.
        drop(sources);
        drop(unpacked);
        builder.finish()
    }

    /// Refuses a table of `edges` that cannot take the place of the source's own.
    fn check_replacing(&self, edges: &Tables, options: &ImportOptions) -> Result<()> {
        let problem = if matches!(self.kind, Kind::Tables(_)) {
            "a schema describes its tables of edges itself, so their flags have no effect on it"
        } else if edges.edges.as_os_str().is_empty() {
            "a flag that describes a table of edges has no effect without --edges"
        } else if options.task != Some(TaskType::Link) {
            "--edges replaces the edges of a source only with --task link"
        } else {
            return Ok(());
        };
        Err(Error::Usage(problem.into()))
    }

    /// Gives `builder` all that the source holds. An archive's files are left in `unpacked`.
    fn read(
        &self,
        options: &ImportOptions,
        builder: &mut Builder<'_>,
        unpacked: &mut Option<tempfile::TempDir>,
    ) -> Result<()> {
        let job = builder.job;
        let is_for_links = options.task == Some(TaskType::Link);
        let scratch = builder.writer.scratch_folder().to_owned();
        if matches!(self.kind, Kind::Demo | Kind::DemoLinks | Kind::DemoShop) {
            options.refuse(&DATA_FLAGS, "a demo")?;
        }
        match &self.kind {
            Kind::Demo if is_for_links => links::of_graph(builder, layouts::demo::generate)?,
            Kind::Demo => layouts::demo::generate(builder)?,
            Kind::DemoLinks => demo_links::generate(builder)?,
            Kind::DemoShop => demo_shop::generate(builder)?,
            Kind::Dataset(path) => links::of_dataset(path, builder)?,
            Kind::Layout(layout, place) => {
                if place.is_file() && self.origin.is_dir() {
                    builder.notes.push(format!("the graph is that of {}", place.display()));
                }
                layout.read(place, builder)?;
            }
            Kind::Tables(schema) => tables::read(schema, builder)?,
            Kind::Download(download) => {
                if options.edges.is_none() {
                    options.refuse(&layouts::TABLE_FLAGS, download.name)?;
                }
                if !is_for_links {
                    options.refuse(&["--task"], download.name)?;
                }
                let (layout, folder) = Layout::find(&fetch::downloaded(download, options, job)?)?;
                layout.read(&folder, builder)?;
            }
            Kind::Archive(archive, path) => {
                options.refuse(&["--link"], "an archive; unpack it first")?;
                let folder =
                    unpacked.insert(tempfile::tempdir_in(&scratch).cannot("write to", &scratch)?);
                // Under the archive's name, which may be all that says which data set it is.
                let folder = folder.path().join(self.name());
                // Unpacking opens the archive only once, so it need only be watched for changes.
                open_source(path)?;
                archive.unpack(path, &folder, job.monitor)?;
                let no_layout = |_| invalid(path, layouts::NO_LAYOUT);
                let (layout, folder) = Layout::find(&folder).map_err(no_layout)?;
                layout.read(&folder, builder)?;
            }
        }
        builder.run_deferred()
    }
}
