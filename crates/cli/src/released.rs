//! Tests that every command line of an earlier release is still accepted.
//!
//! Each release has a list in `tests/released`, which explains its own format. A new release adds
//! a list of what it added. The earlier ones are never edited to make them pass.

use std::ffi::OsString;
use std::fs;

use clap::CommandFactory;
use clap::error::ErrorKind;

use crate::arguments::{Arguments, with_hyphens};

/// The ways to write the flag that a line of a list describes, each as the words that it takes.
fn uses_of_flag(line: &str) -> Vec<Vec<String>> {
    let (names, values) = line.split_once(" = ").unwrap_or((line, ""));
    let mut uses = Vec::new();
    for name in names.split_whitespace() {
        let (dashes, stem) = name.split_at(2);
        for name in [name.to_owned(), format!("{dashes}{}", stem.replace('-', "_"))] {
            if values.is_empty() {
                uses.push(vec![name.clone()]);
            }
            for value in values.split_whitespace() {
                uses.push(vec![name.clone(), value.to_owned()]);
                uses.push(vec![format!("{name}={value}")]);
            }
        }
    }
    uses
}

/// Every command line that a list stands for.
fn command_lines(list: &str) -> Vec<Vec<String>> {
    let mut lines = Vec::new();
    for paragraph in list.split("\n\n") {
        let mut commands: Vec<Vec<String>> = Vec::new();
        for line in paragraph.lines().filter(|line| !line.starts_with('#')) {
            let Some(flag) = line.strip_prefix("    ") else {
                commands.push(line.split_whitespace().map(String::from).collect());
                continue;
            };
            assert!(!commands.is_empty(), "no command stands above {flag}");
            for words in uses_of_flag(flag) {
                // Before the positional argument, which a flag that came to take a value would eat.
                for command in &commands {
                    let (start, rest) = command.split_at(command.len().min(2));
                    lines.push([start, &words, rest].concat());
                }
            }
        }
        lines.extend(commands);
    }
    lines
}

/// The command lines of a list that the parser refuses, each with its reason.
fn refusals(list: &str) -> Vec<String> {
    let mut parser = Arguments::command();
    let mut refusals = Vec::new();
    for words in command_lines(list) {
        let parsed =
            parser.try_get_matches_from_mut(with_hyphens(words.iter().map(OsString::from)));
        if let Err(error) = parsed
            && !matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion)
        {
            refusals.push(format!("{}: {}", words.join(" "), error.kind()));
        }
    }
    refusals
}

#[test]
fn every_command_line_of_a_release_is_still_accepted() {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released")).unwrap();
    let paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        let refusals = refusals(&fs::read_to_string(&path).unwrap());
        assert!(refusals.is_empty(), "{}:\n{}", path.display(), refusals.join("\n"));
    }
}

#[test]
fn a_list_that_the_parser_does_not_meet_is_noticed() {
    for list in [
        "graphmill gone",
        "graphmill info DATA MORE",
        "graphmill train DATA\n    --hidden --gone = 8",
        "graphmill train DATA\n    --model = sage gone",
        "graphmill train DATA\n    --hidden",
        "graphmill train DATA\n    --drop-last = yes",
    ] {
        assert!(!refusals(list).is_empty(), "{list}");
    }
}
