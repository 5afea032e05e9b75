//! A table: one file or a folder of them, text or Parquet, behind one way to read it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use graphmill_dataset::Monitor;

use super::batch::{Batch, Part};
use super::names;
use super::parquet::ParquetReader;
use super::text::{Clues, Format, TextReader};
use crate::files::source_files_in;
use crate::{Error, Result, invalid, shown};

/// What a file itself says about a column, beyond its cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Declared {
    /// The index of a pandas frame. An unnamed range from 0 is no column at all.
    Index,
    /// Categories, even where they are numbers.
    Category,
    /// Floats of 32 or 16 bits.
    Single,
}

pub(super) struct Table {
    pub path: PathBuf,
    /// From the header; without one, the numbers from 1.
    pub names: Vec<String>,
    pub has_header: bool,
    /// What was found out about the file, in words.
    pub description: String,
    pub format: Format,
    /// Columns that cannot be read, and what they hold.
    pub unreadable: Vec<(usize, String)>,
    /// By column. It is empty for formats that declare nothing.
    declared: Vec<Option<Declared>>,
    parts: Vec<Arc<Part>>,
    /// How many of the names are the files' own; the rest are their folders'.
    width: usize,
    /// Kept from the clues, so that every pass finds the same layout.
    given: Vec<String>,
    flags: Vec<(&'static str, String)>,
    knows_ids: bool,
    scratch: PathBuf,
    /// The first of the columns that another table has added, and where that table is.
    joined: Option<(usize, PathBuf)>,
    /// As the latest pass counted them.
    pub comments_like_rows: AtomicU64,
}

enum Reader {
    Text(TextReader),
    Parquet(ParquetReader),
}

/// The columns that the folders between `root` and `file` add, as in `year=2024`.
fn folder_columns(root: &Path, file: &Path) -> (Vec<String>, Vec<String>) {
    let decoded =
        |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let folders = file.parent().and_then(|it| it.strip_prefix(root).ok()).into_iter().flatten();
    let pairs = folders.filter_map(|folder| folder.to_str()?.split_once('='));
    pairs
        .map(|(name, value)| {
            (decoded(name), decoded(&value.replace("__HIVE_DEFAULT_PARTITION__", "")))
        })
        .unzip()
}

impl Table {
    pub fn open(path: &Path, format: Format, clues: &Clues<'_>, scratch: &Path) -> Result<Self> {
        let files = if path.is_dir() { source_files_in(path)? } else { vec![path.into()] };
        let (added, mut parts) =
            (files.first().map(|it| folder_columns(path, it).0).unwrap_or_default(), Vec::new());
        for file in files {
            let (names, constants) = folder_columns(path, &file);
            if names != added {
                return Err(invalid(
                    file,
                    format!("its folders name the columns {names:?}, and others {added:?}"),
                ));
            }
            parts.push(Arc::new(Part {
                is_parquet: ParquetReader::recognises(&file)?,
                path: file,
                constants,
            }));
        }
        let mut table = Self {
            path: path.into(),
            names: Vec::new(),
            has_header: true,
            description: "Parquet".into(),
            format,
            unreadable: Vec::new(),
            declared: Vec::new(),
            parts,
            width: 0,
            given: clues.columns.iter().map(|&it| it.into()).collect(),
            flags: ["delimiter", "encoding"].map(|key| (key, (clues.flag)(key))).into(),
            knows_ids: (clues.is_id)("").is_some(),
            scratch: scratch.into(),
            joined: None,
            comments_like_rows: AtomicU64::new(0),
        };
        let mut readers =
            table.parts.iter().filter_map(|part| table.reader(part, clues).transpose());
        match readers.next().ok_or_else(|| invalid(path, "the table is empty"))?? {
            Reader::Parquet(reader) => {
                (table.names, table.unreadable) = (reader.names(), reader.unreadable())
            }
            Reader::Text(TextReader { dialect, .. }) => {
                table.has_header = dialect.header.is_some();
                let header = if table.has_header { "a header" } else { "no header" };
                table.description = format!("between {}, with {header}", dialect.delimiter_name());
                table.description.extend(
                    dialect.title.iter().map(|it| format!(", below the title {}", shown(it))),
                );
                if dialect.may_have_unnamed_header {
                    let flag = (clues.flag)(clues.header_key);
                    table.description +=
                        &format!(" (if its first line is pandas' header, say so with {flag})");
                }
                table.format = Format {
                    header: Some(dialect.has_header_row()),
                    delimiter: Some(dialect.delimiter),
                    ..format
                };
                table.names = dialect
                    .header
                    .unwrap_or_else(|| (1..=dialect.width).map(|it| it.to_string()).collect());
            }
        }
        table.width = table.names.len();
        table.names.extend(added);
        Ok(table)
    }

    fn reader(&self, part: &Arc<Part>, clues: &Clues<'_>) -> Result<Option<Reader>> {
        Ok(match part.is_parquet {
            true => Some(Reader::Parquet(ParquetReader::open(Arc::clone(part), &self.scratch)?)),
            false => TextReader::open(Arc::clone(part), self.format, clues)?.map(Reader::Text),
        })
    }

    /// What the table's first file says about `column`.
    pub fn declared(&self, column: usize) -> Option<Declared> {
        self.declared.get(column).copied().flatten()
    }

    /// The column with this name, in any letter case.
    pub fn named(&self, name: &str) -> Option<usize> {
        let exact = self.names.iter().position(|it| it == name);
        exact.or_else(|| self.names.iter().position(|it| names::same(it, name)))
    }

    /// The column with this name or number, which the option `flag` gives.
    pub fn column(&self, name: &str, flag: &str) -> Result<usize> {
        // A number counts among the table's own columns, so that -1 stays its last.
        let count = self.joined.as_ref().map_or(self.names.len(), |(first, _)| *first) as i64;
        let numbered = name.trim().parse::<i64>().ok().and_then(|number| match number {
            1.. => (number <= count).then_some(number - 1),
            _ => (number < 0 && number >= -count).then_some(count + number),
        });
        let problem = match self.named(name).or(numbered.map(|it| it as usize)) {
            Some(at)
                if self.named(name).is_some() && self.names[at + 1..].contains(&self.names[at]) =>
            {
                "several columns of that name; give the number of one".into()
            }
            Some(at) => return self.readable(at),
            None => format!("no such column; {}", self.listing()),
        };
        Err(Error::Usage(format!("{flag} {}: {} has {problem}", shown(name), self.path.display())))
    }

    pub fn readable(&self, column: usize) -> Result<usize> {
        match self.unreadable.iter().find(|it| it.0 == column) {
            Some((_, what)) => Err(invalid(
                self.path_of(column),
                format!("{} holds {what}, which cannot be read", self.title(column)),
            )),
            None => Ok(column),
        }
    }

    /// The error for a pass that finds other rows than the first did.
    pub fn changed(&self) -> Error {
        invalid(&self.path, "the table changed while it was being read")
    }

    pub fn listing(&self) -> String {
        let shown: Vec<_> = self.names.iter().take(12).map(|name| shown(name)).collect();
        match (self.has_header, self.names.len()) {
            (false, count) => {
                format!("it has {count} columns ({}), so give a number", self.description)
            }
            (true, ..=12) => format!("its columns are {}", shown.join(", ")),
            (true, count) => format!("its {count} columns start with {}", shown.join(", ")),
        }
    }

    /// Adds the names of `columns` of `other`, whose cells the caller will join to the rows.
    pub fn join(&mut self, other: &Self, columns: &[usize]) {
        self.joined = Some((self.names.len(), other.path.clone()));
        self.declared.resize(self.names.len(), None);
        for &column in columns {
            let unreadable = other.unreadable.iter().find(|it| it.0 == column);
            self.unreadable.extend(unreadable.map(|(_, what)| (self.names.len(), what.clone())));
            self.declared.push(other.declared(column));
            self.names.push(match other.has_header {
                true => other.names[column].clone(),
                false => format!("features:{}", column + 1),
            });
        }
    }

    fn joined_path(&self, column: usize) -> Option<&Path> {
        self.joined.as_ref().filter(|(first, _)| column >= *first).map(|(_, path)| path.as_path())
    }

    /// The file or folder that has the cells of `column`.
    pub fn path_of(&self, column: usize) -> &Path {
        self.joined_path(column).unwrap_or(&self.path)
    }

    /// Whether messages call `column` by its name, and not by its number.
    pub fn is_named(&self, column: usize) -> bool {
        (self.has_header || self.joined_path(column).is_some()) && !self.names[column].is_empty()
    }

    /// Whether the format says that cells with these `signs` are lists.
    pub fn declares_lists(&self, _signs: &super::lists::ListSigns) -> bool {
        false
    }

    /// What messages call a column.
    pub fn title(&self, column: usize) -> String {
        match self.is_named(column) {
            true => format!("column {}", shown(&self.names[column])),
            false => format!("column {}", column + 1),
        }
    }

    /// Gives `take` all rows in order. Cells outside the columns `wanted` may be left empty.
    pub fn read(
        &self,
        wanted: &[usize],
        monitor: Monitor<'_>,
        stage: &str,
        mut take: impl FnMut(&[Batch]) -> Result<()> + Send,
    ) -> Result<()> {
        let flag = |key: &str| {
            self.flags.iter().find(|it| it.0 == key).map_or(String::new(), |it| it.1.clone())
        };
        let columns = self.given.iter().map(String::as_str).collect();
        let is_id = &|_: &str| self.knows_ids.then_some(false);
        let clues = Clues { columns, is_id, header_key: "", flag: &flag };
        let own = &self.names[..self.width];
        self.comments_like_rows.store(0, Relaxed);
        for (number, part) in (0_u64..).zip(&self.parts) {
            let Some(mut reader) = self.reader(part, &clues)? else { continue };
            let fits = match &mut reader {
                Reader::Text(it) => {
                    it.dialect.width == own.len()
                        && it.dialect.header.as_ref().is_none_or(|it| it == own)
                }
                Reader::Parquet(it) => it.select(own, wanted),
            };
            if !fits {
                return Err(invalid(
                    &part.path,
                    "its columns are not those of the table's first file",
                ));
            }
            let mut next = || match &mut reader {
                Reader::Text(it) => Ok((it.next()?, it.progress())),
                Reader::Parquet(it) => Ok::<_, Error>((it.next()?, it.progress())),
            };
            let mut read = next();
            while let (Some(batches), (done, total)) = read? {
                const STEPS: u64 = 1000;
                monitor.advance(
                    stage,
                    number * STEPS + done * STEPS / total.max(1),
                    self.parts.len() as u64 * STEPS,
                )?;
                self.comments_like_rows
                    .fetch_add(batches.iter().map(|it| it.comments_like_rows).sum(), Relaxed);
                let taken;
                (read, taken) = rayon::join(&mut next, || take(&batches));
                taken?;
            }
        }
        Ok(())
    }
}
