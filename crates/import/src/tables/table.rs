//! A table: one file or a folder of them, text, JSON Lines or Parquet, behind one way to read it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use graphmill_base::Monitor;
use graphmill_dataset::Split;

use super::batch::{Batch, Part};
use super::heading::{Declared, Heading};
use super::json_lines::{self, JsonReader, Keys};
use super::lake::LiveFiles;
use super::parquet::ParquetReader;
use super::text::{Clues, Dialect, Format, TextReader};
use super::{lake, names};
use crate::files::{Lines, keep_if_piped};
use crate::{Error, Result, invalid, shown};

pub(super) struct Table {
    pub path: PathBuf,
    /// From the header; without one, the numbers from 1.
    pub names: Vec<String>,
    pub has_header: bool,
    /// What was found out about the file, in words.
    pub description: String,
    pub format: Format,
    /// False if nothing says in which order its files come.
    pub has_row_order: bool,
    is_json: bool,
    /// The columns of each name, in lower case and without blanks around it.
    by_name: HashMap<String, Vec<usize>>,
    /// Columns that cannot be read, and what they hold.
    pub unreadable: Vec<(usize, String)>,
    /// By column, for those of the files.
    declared: Vec<Option<Declared>>,
    /// A column that the file does not store. The numbers that users give do not count it.
    unstored: Option<usize>,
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
    Json(JsonReader),
    Parquet(ParquetReader),
}

/// What a reader gives at a time.
struct Block {
    batches: Vec<Batch>,
    /// How much of the file has been read, of how much.
    done: u64,
    total: u64,
}

impl Reader {
    /// The next rows, or `None` at the end.
    fn next(&mut self) -> Result<Option<Block>> {
        let (batches, (done, total)) = match self {
            Self::Text(reader) => (reader.next()?, reader.progress()),
            Self::Json(reader) => (reader.next()?, reader.progress()),
            Self::Parquet(reader) => (reader.next()?, reader.progress()),
        };
        Ok(batches.map(|batches| Block { batches, done, total }))
    }
}

/// A column that a folder's name adds, as in `year=2024`.
struct FolderColumn {
    name: String,
    value: String,
}

/// The columns that the folders between `root` and `file` add.
fn folder_columns(root: &Path, file: &Path) -> Vec<FolderColumn> {
    let decoded =
        |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let folders = file.parent().and_then(|it| it.strip_prefix(root).ok()).into_iter().flatten();
    let pairs = folders.filter_map(|folder| folder.to_str()?.split_once('='));
    let column = |(name, value): (&str, &str)| FolderColumn {
        name: decoded(name),
        value: decoded(&value.replace("__HIVE_DEFAULT_PARTITION__", "")),
    };
    pairs.map(column).collect()
}

fn mixed_formats(part: &Part) -> Error {
    let problem = "some files of the table are JSON Lines and others are not; move those elsewhere \
                   that hold none of its rows";
    invalid(&part.path, problem)
}

impl Table {
    pub fn open(path: &Path, format: Format, clues: &Clues<'_>, scratch: &Path) -> Result<Self> {
        keep_if_piped(path, scratch)?;
        let files = if path.is_dir() {
            lake::live_files_in(path)?
        } else {
            LiveFiles { files: vec![path.into()], are_of_delta: false }
        };
        Self::of_files(path, files, format, clues, scratch)
    }

    /// The table in `folder` that has a file for each split, which one more `column` names.
    pub fn of_splits(
        folder: &Path,
        files: &[PathBuf; 3],
        column: &str,
        clues: &Clues<'_>,
        scratch: &Path,
    ) -> Result<Self> {
        let files = LiveFiles { files: files.into(), are_of_delta: false };
        let mut table = Self::of_files(folder, files, Format::default(), clues, scratch)?;
        for (part, split) in table.parts.iter_mut().zip(Split::ALL) {
            let constants = vec![split.to_string()];
            *part =
                Arc::new(Part { path: part.path.clone(), is_parquet: part.is_parquet, constants });
        }
        table.names.push(column.into());
        table.index_names();
        Ok(table)
    }

    fn of_files(
        path: &Path,
        files: LiveFiles,
        format: Format,
        clues: &Clues<'_>,
        scratch: &Path,
    ) -> Result<Self> {
        let LiveFiles { files, are_of_delta } = files;
        let mut parts = Vec::new();
        for file in files {
            let is_parquet = ParquetReader::recognises(&file)?;
            parts.push(Arc::new(Part { path: file, is_parquet, constants: Vec::new() }));
        }
        let mut table = Self {
            path: path.into(),
            names: Vec::new(),
            has_header: true,
            description: String::new(),
            format,
            has_row_order: !are_of_delta || parts.len() == 1,
            is_json: false,
            by_name: HashMap::new(),
            unreadable: Vec::new(),
            declared: Vec::new(),
            unstored: None,
            parts,
            width: 0,
            given: clues.columns.iter().map(|&it| it.into()).collect(),
            flags: ["delimiter", "encoding"].map(|key| (key, (clues.flag)(key))).into(),
            knows_ids: (clues.is_id)("").is_some(),
            scratch: scratch.into(),
            joined: None,
            comments_like_rows: AtomicU64::new(0),
        };
        for (column, heading) in table.find_headings(clues)?.into_iter().enumerate() {
            table.names.push(heading.name);
            table.declared.push(heading.declared);
            table.unreadable.extend(heading.unreadable.map(|what| (column, what.into())));
            table.unstored = table.unstored.or((!heading.is_stored).then_some(column));
        }
        table.width = table.names.len();
        if are_of_delta {
            table.check_delta_columns()?;
        }
        table.add_folder_columns()?;
        table.index_names();
        Ok(table)
    }

    /// The columns of the files. It notes what kind of file they are on the way.
    fn find_headings(&mut self, clues: &Clues<'_>) -> Result<Vec<Heading>> {
        let first = self.parts.iter().find_map(|part| self.reader(part, clues).transpose());
        match first.ok_or_else(|| invalid(&self.path, "the table is empty"))?? {
            Reader::Parquet(reader) => {
                self.description = "Parquet".into();
                Ok(reader.headings())
            }
            Reader::Json(_) => {
                self.description = "JSON Lines".into();
                self.is_json = true;
                let mut keys = Keys::default();
                for part in &self.parts {
                    match self.reader(part, clues)? {
                        Some(Reader::Json(reader)) => reader.add_keys_to(&mut keys)?,
                        Some(_) => return Err(mixed_formats(part)),
                        None => {}
                    }
                }
                keys.headings().map_err(|problem| invalid(&self.path, problem))
            }
            Reader::Text(reader) => Ok(self.adopt_dialect(&reader.dialect, clues)),
        }
    }

    /// Delta leaves the older files as they are when a column is added.
    fn check_delta_columns(&self) -> Result<()> {
        for part in self.parts.iter().skip(1).filter(|part| part.is_parquet) {
            let headings = ParquetReader::open(Arc::clone(part), &self.scratch)?.headings();
            if !headings.iter().map(|heading| &heading.name).eq(&self.names) {
                return Err(lake::refuse_delta(&self.path, "its files have different columns"));
            }
        }
        Ok(())
    }

    /// Takes the layout of the first file of text as that of all, and returns its columns.
    fn adopt_dialect(&mut self, dialect: &Dialect, clues: &Clues<'_>) -> Vec<Heading> {
        self.has_header = dialect.header.is_some();
        let header = if self.has_header { "a header" } else { "no header" };
        self.description = format!("between {}, with {header}", dialect.delimiter.name());
        if let Some(title) = &dialect.title {
            self.description += &format!(", below the title {}", shown(title));
        }
        if dialect.may_have_unnamed_header {
            let flag = (clues.flag)(clues.header_key);
            self.description +=
                &format!(" (if its first line is pandas' header, say so with {flag})");
        }
        self.format.header = Some(dialect.has_header_row());
        self.format.delimiter = Some(dialect.delimiter.byte);
        match &dialect.header {
            Some(names) => names.iter().map(|name| Heading::named(name)).collect(),
            None => (1..=dialect.width).map(|number| Heading::named(&number.to_string())).collect(),
        }
    }

    /// Adds the columns that the folders name, less those that polars and DuckDB keep in the files too.
    fn add_folder_columns(&mut self) -> Result<()> {
        let mut added: Option<Vec<String>> = None;
        for part in &mut self.parts {
            let mut columns = folder_columns(&self.path, &part.path);
            columns.retain(|it| !self.names.iter().any(|name| name.eq_ignore_ascii_case(&it.name)));
            let names: Vec<_> = columns.iter().map(|it| it.name.clone()).collect();
            let first = added.get_or_insert_with(|| names.clone());
            if names != *first {
                let problem =
                    format!("its folders name the columns {names:?}, and others {first:?}");
                return Err(invalid(&part.path, problem));
            }
            let constants = columns.into_iter().map(|it| it.value).collect();
            *part =
                Arc::new(Part { path: part.path.clone(), is_parquet: part.is_parquet, constants });
        }
        self.names.extend(added.unwrap_or_default());
        Ok(())
    }

    /// `None` if the file has no row.
    fn reader(&self, part: &Arc<Part>, clues: &Clues<'_>) -> Result<Option<Reader>> {
        let part = Arc::clone(part);
        if part.is_parquet {
            return Ok(Some(Reader::Parquet(ParquetReader::open(part, &self.scratch)?)));
        }
        let encoding_flag = (clues.flag)("encoding");
        let advice = format!("give utf-16le or utf-16be to {encoding_flag}");
        let mut lines = Lines::open_advising(&part.path, self.format.encoding, &advice)?;
        if json_lines::recognises(lines.peek()).map_err(|problem| invalid(&part.path, problem))? {
            return Ok(Some(Reader::Json(JsonReader::new(lines, part, encoding_flag))));
        }
        Ok(TextReader::open(lines, part, self.format, clues)?.map(Reader::Text))
    }

    /// Whether `column` is one that pandas adds to a frame, and no column of the user's.
    pub fn is_added_index(&self, column: usize) -> bool {
        let name = &self.names[column];
        name.is_empty() || name.starts_with("__index_level") || self.unstored == Some(column)
    }

    /// What the table's first file says about `column`.
    pub fn declared(&self, column: usize) -> Option<Declared> {
        self.declared.get(column).copied().flatten()
    }

    fn index_names(&mut self) {
        self.by_name.clear();
        for (column, name) in self.names.iter().enumerate() {
            self.by_name.entry(names::folded(name)).or_default().push(column);
        }
    }

    /// All columns with this name, in any letter case. Those with the very name come first.
    pub fn all_named(&self, name: &str) -> impl Iterator<Item = usize> {
        let alike = self.by_name.get(&names::folded(name)).into_iter().flatten().copied();
        let exact = alike.clone().filter(move |&column| self.names[column] == name);
        exact.chain(alike.filter(move |&column| self.names[column] != name))
    }

    /// The column with this name, in any letter case.
    pub fn named(&self, name: &str) -> Option<usize> {
        self.all_named(name).next()
    }

    /// The column with this number. Only the stored columns of the table itself count, so that -1
    /// stays its last whatever is joined to it.
    fn numbered(&self, number: i64) -> Option<usize> {
        let own = self.joined.as_ref().map_or(self.names.len(), |(first, _)| *first);
        let count = own - usize::from(self.unstored.is_some());
        let place = if number < 0 { count as i64 + number } else { number - 1 };
        let place = usize::try_from(place).ok().filter(|&place| place < count)?;
        Some(place + usize::from(self.unstored.is_some_and(|unstored| unstored <= place)))
    }

    /// The column with this name or number, which the option `flag` gives.
    pub fn column(&self, name: &str, flag: &str) -> Result<usize> {
        let numbered = || self.numbered(name.trim().parse().ok()?);
        let twin = |first: usize| {
            self.all_named(name).find(|&it| it != first && self.names[it] == self.names[first])
        };
        let problem = match self.named(name).or_else(numbered) {
            Some(at) => match twin(at) {
                Some(twin) if self.is_joined(twin) && !self.is_joined(at) => format!(
                    "a column of that name, and so has {}; give its number",
                    self.path_of(twin).display()
                ),
                Some(_) => "several columns of that name; give the number of one".into(),
                None => return self.readable(at),
            },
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
        self.index_names();
    }

    /// Whether another table has added `column`.
    pub fn is_joined(&self, column: usize) -> bool {
        self.joined_path(column).is_some()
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
        (self.has_header || self.is_joined(column)) && !self.names[column].is_empty()
    }

    /// Whether the format itself says that `column` holds lists, given the `separator` in its cells.
    /// JSON does so with arrays, and the files of MovieLens, which `::` marks, with bars.
    pub fn declares_lists(&self, column: usize, separator: Option<char>) -> bool {
        let is_json_array = self.is_json && self.declared(column) == Some(Declared::TextLists);
        is_json_array || (self.format.is_of_movielens() && separator == Some('|'))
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
                Reader::Json(_) if !self.is_json => {
                    return Err(mixed_formats(part));
                }
                Reader::Json(it) => {
                    it.select(own, wanted);
                    true
                }
                Reader::Parquet(it) => it.select(own, wanted),
            };
            if !fits {
                return Err(invalid(
                    &part.path,
                    "its columns are not those of the table's first file",
                ));
            }
            let mut read = reader.next();
            while let Some(Block { batches, done, total }) = read? {
                const STEPS: u64 = 1000;
                monitor.advance(
                    stage,
                    number * STEPS + done * STEPS / total.max(1),
                    self.parts.len() as u64 * STEPS,
                )?;
                self.comments_like_rows
                    .fetch_add(batches.iter().map(|it| it.comments_like_rows).sum(), Relaxed);
                let taken;
                (read, taken) = rayon::join(|| reader.next(), || take(&batches));
                taken?;
            }
        }
        Ok(())
    }
}
