//! Flags for the settings that the library declares, so that the two cannot differ.

use std::ffi::OsString;

use clap::builder::{OsStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use graphmill_base::settings::{Declared, Setting, Takes};

/// Some of the fields of a struct of settings.
pub trait Selection {
    type Settings: Declared;

    fn has(setting: &Setting<Self::Settings>) -> bool;
}

/// A flag for each selected setting, and what they were set to.
pub struct DeclaredFlags<S: Selection>(pub S::Settings);

fn selected<S: Selection>() -> impl Iterator<Item = Setting<S::Settings>> {
    S::Settings::settings().into_iter().filter(S::has)
}

fn help<T>(setting: &Setting<T>) -> String {
    let about = setting.about.trim_end_matches('.');
    match setting.form.default {
        Some(default) => format!("{about} [default: {default}]"),
        None => about.into(),
    }
}

fn flag<T: Declared>(setting: Setting<T>) -> Arg {
    let form = setting.form;
    let flag = Arg::new(setting.name)
        .long(setting.name.replace('_', "-"))
        .aliases(form.aliases)
        .help_heading(form.topic)
        .help(help(&setting));
    let flag = match form.takes {
        Takes::Nothing => return flag.action(ArgAction::SetTrue),
        Takes::NothingOrBool => {
            flag.num_args(..=1).require_equals(true).default_missing_value("true")
        }
        Takes::One => flag,
        Takes::List => flag.allow_hyphen_values(true),
        Takes::Many => flag.action(ArgAction::Append),
    };
    let flag = flag.value_name(form.value_name);
    if !form.choices.is_empty() {
        return flag.value_parser(PossibleValuesParser::new(form.choices));
    }
    // A value is tried as it is parsed, so that clap's message names its flag.
    let tried = move |text: OsString| setting.assign(&mut T::default(), &text);
    flag.value_parser(OsStringValueParser::new().try_map(tried))
}

impl<S: Selection> Args for DeclaredFlags<S> {
    fn augment_args(command: Command) -> Command {
        command.args(selected::<S>().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<S: Selection> FromArgMatches for DeclaredFlags<S> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self(S::Settings::default());
        flags.update_from_arg_matches(matches)?;
        Ok(flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for setting in selected::<S>() {
            if matches.value_source(setting.name) != Some(ValueSource::CommandLine) {
                continue;
            }
            for text in matches.get_raw(setting.name).into_iter().flatten() {
                let assigned = setting.assign(&mut self.0, text);
                assigned.map_err(|problem| clap::Error::raw(ErrorKind::InvalidValue, problem))?;
            }
        }
        Ok(())
    }
}
