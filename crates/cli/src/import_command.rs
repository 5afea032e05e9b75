//! `import`, for the command line and for the keywords of Python's `Dataset.from_tables`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Command, FromArgMatches};
use graphmill::{Context, Info, Result};

use crate::import_flags::{ImportFlags, TableFlags};
use crate::storage_flags::BudgetFlag;

/// The arguments of `import`.
#[derive(Args)]
#[group(skip)]
pub struct Import {
    /// A folder or archive of OGB, IGB, GraphBolt, Planetoid, PyG or DGL, a graph in one .npz or
    /// .pt file, a schema .toml, or a name to download
    #[arg(required_unless_present = "edges")]
    source: Option<PathBuf>,
    /// Where the data set goes; an earlier data set there is replaced
    #[arg(long, value_name = "DATA")]
    out: PathBuf,
    #[command(flatten)]
    flags: Box<ImportFlags>,
    #[command(flatten)]
    tables: Box<TableFlags>,
    #[command(flatten)]
    storage: BudgetFlag,
}

/// One flag of `import`.
pub struct ImportFlag {
    /// Its name, without the two hyphens.
    pub name: String,
    /// Whether it takes no value.
    pub is_switch: bool,
    /// Whether it takes a list of values.
    pub is_list: bool,
}

impl Import {
    fn command() -> Command {
        Self::augment_args(Command::new("import").no_binary_name(true).disable_help_flag(true))
    }

    /// All its flags.
    pub fn flags() -> Vec<ImportFlag> {
        let describe = |argument: &clap::Arg| {
            Some(ImportFlag {
                name: argument.get_long()?.into(),
                is_switch: !argument.get_action().takes_values(),
                is_list: argument.get_value_delimiter().is_some(),
            })
        };
        Self::command().get_arguments().filter_map(describe).collect()
    }

    /// Reads `words`, among which each item of a list has a flag of its own, and so may hold a comma.
    /// The error says what is wrong with them.
    pub fn of_words(words: Vec<OsString>) -> Result<Self, String> {
        let command = Self::command().mut_args(|argument| argument.value_delimiter(None));
        let parsed = command.try_get_matches_from(words).and_then(|it| Self::from_arg_matches(&it));
        parsed.map_err(|error| {
            let text = error.to_string();
            let before_usage = text.split("\n\n").next().unwrap_or_default();
            let words = before_usage.trim_start_matches("error: ").split_whitespace();
            words.collect::<Vec<_>>().join(" ")
        })
    }

    /// Its budget of memory.
    pub fn storage(&self) -> graphmill::Storage {
        self.storage.0.clone()
    }

    /// Writes the data set.
    pub fn run(self, context: &Context) -> Result<Info> {
        let mut options = self.flags.options();
        let Some(source) = self.source else {
            return graphmill::import_tables(context, &self.tables.tables(), &self.out, &options);
        };
        options.edges = self.tables.edges_alone();
        graphmill::import(context, &source, &self.out, &options)
    }
}
