//! The flags that say what `train` reports on its way, and where. None of them changes a weight.

use std::path::PathBuf;

use clap::Args;
use graphmill::Options;
use graphmill::internal::LOGGING;
use graphmill_base::settings::Setting;

use crate::declared_flags::{DeclaredFlags, Selection};

struct OfLogging;

impl Selection for OfLogging {
    type Settings = Options;

    fn has(setting: &Setting<Options>) -> bool {
        setting.form.topic == LOGGING
    }
}

#[derive(Args)]
pub struct LogFlags {
    #[command(flatten)]
    options: DeclaredFlags<OfLogging>,
    /// Copy what is printed into a new file, or to the end of an earlier log
    #[arg(long, help_heading = LOGGING, value_name = "FILE")]
    pub log_file: Option<PathBuf>,
}

impl LogFlags {
    pub fn options(&self) -> Options {
        self.options.0.clone()
    }
}
