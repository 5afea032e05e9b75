//! A folder to run the program in.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use graphmill_testing::Papers;
use graphmill_testing::mpi::Launcher;
use safetensors::SafeTensors;
use serde_json::Value;

/// The program under test. The GPU kit runs these tests away from where they were built.
pub static PROGRAM: LazyLock<String> = LazyLock::new(|| {
    std::env::var("GRAPHMILL_TEST_PROGRAM").unwrap_or(env!("CARGO_BIN_EXE_graphmill").into())
});

pub struct Sandbox(tempfile::TempDir);

/// What a successful command printed.
pub struct Printed {
    pub lines: Vec<Value>,
    pub notes: String,
}

impl Printed {
    pub fn last(&self) -> &Value {
        self.lines.last().unwrap()
    }

    pub fn test_score(&self) -> f64 {
        self.last()["test"].as_f64().unwrap()
    }

    pub fn epochs(&self) -> Vec<&Value> {
        self.lines.iter().filter(|line| line["event"] == "epoch").collect()
    }

    /// Each warning, without its first word.
    pub fn warnings(&self) -> Vec<&str> {
        self.notes.lines().filter_map(|line| line.strip_prefix("warning: ")).collect()
    }

    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(self.notes.contains(words), "no '{words}' in:\n{}", self.notes);
        self
    }
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With `papers` as the data set `data`.
    pub fn with(papers: &Papers) -> Self {
        let sandbox = Self::new();
        sandbox.add("data", papers);
        sandbox
    }

    pub fn add(&self, name: &str, papers: &Papers) {
        papers.write(&self.path(name)).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn copy_in(&self, from: &Path, name: &str) {
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            let name = format!("{name}/{}", entry.file_name().to_str().unwrap());
            if entry.path().is_dir() {
                self.copy_in(&entry.path(), &name);
            } else {
                self.write(&name, fs::read(entry.path()).unwrap());
            }
        }
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("GRAPHMILL_CACHE", self.path("cache"));
        // No test may reach a public host: this mirror is no address, unless a test sets its own.
        command.env("GRAPHMILL_MIRROR", "no mirror");
        for name in ["all_proxy", "https_proxy", "http_proxy", "no_proxy"] {
            command.env_remove(name).env_remove(name.to_uppercase());
        }
        command
    }

    /// The program with the blank-separated `words`.
    pub fn command(&self, words: &str) -> Command {
        let mut command = self.program(&PROGRAM);
        command.args(words.split_whitespace());
        command
    }

    #[track_caller]
    pub fn ok(&self, words: &str) -> Printed {
        let output = self.command(words).arg("--json").output().unwrap();
        let notes = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{words}:\n{notes}");
        Printed { lines: json_lines(&String::from_utf8(output.stdout).unwrap()), notes }
    }

    /// As [`ok`](Self::ok), on several ranks.
    #[track_caller]
    pub fn ok_on(&self, mpi: &Launcher, ranks: usize, words: &str) -> Printed {
        let outcome = mpi.start(ranks, self.command(words).arg("--json")).finish();
        assert_eq!(outcome.status, Some(0), "{words}:\n{}", outcome.stderr);
        Printed { lines: json_lines(&outcome.stdout), notes: outcome.stderr }
    }

    /// Asserts the exit status, and that the error holds each of `causes`.
    #[track_caller]
    pub fn fails(&self, words: &str, status: i32, causes: &[&str]) {
        let output = self.command(words).output().unwrap();
        let notes = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{words}:\n{notes}");
        let (_, message) = notes.split_once("error: ").unwrap();
        for cause in causes {
            assert!(message.contains(cause), "{words}: no '{cause}' in:\n{message}");
        }
    }

    /// The shape and values of each tensor of a run's model.
    pub fn weights(&self, run: &str) -> BTreeMap<String, (Vec<usize>, Vec<f32>)> {
        self.tensors(run, "model")
    }

    /// Likewise of its "model" or its "checkpoint".
    pub fn tensors(&self, run: &str, file: &str) -> BTreeMap<String, (Vec<usize>, Vec<f32>)> {
        let bytes = self.read(&format!("{run}/{file}.safetensors"));
        let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter();
        tensors
            .map(|(name, it)| (name, (it.shape().into(), bytemuck::pod_collect_to_vec(it.data()))))
            .collect()
    }

    /// A run's metrics, times, traffic and hit rates aside.
    pub fn metrics(&self, run: &str) -> Vec<Value> {
        let mut lines = json_lines(&self.text(&format!("{run}/metrics.jsonl")));
        for line in &mut lines {
            line.as_object_mut().unwrap().retain(|key, _| {
                !["seconds", "bytes", "hit_rate"].iter().any(|it| key.ends_with(it))
            });
        }
        lines
    }

    /// How far a run's checkpoint has come; null if there is none.
    pub fn position(&self, run: &str) -> Value {
        let Ok(bytes) = fs::read(self.path(&format!("{run}/checkpoint.safetensors"))) else {
            return Value::Null;
        };
        let (_, header) = SafeTensors::read_metadata(&bytes).unwrap();
        serde_json::from_str(&header.metadata().as_ref().unwrap()["graphmill"]).unwrap()
    }

    /// Asserts that two runs have the same model, the same state and the same metrics.
    #[track_caller]
    pub fn assert_same_run(&self, a: &str, b: &str) {
        let state = |run| {
            let bytes = self.read(&format!("{run}/checkpoint.safetensors"));
            let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter();
            tensors.map(|(name, it)| (name, it.data().to_vec())).collect::<BTreeMap<_, _>>()
        };
        let position = |run| ["step", "best", "stale"].map(|key| self.position(run)[key].clone());
        assert_eq!((self.metrics(a), position(a)), (self.metrics(b), position(b)), "{a} and {b}");
        let [first, second] = [a, b].map(|run| self.read(&format!("{run}/model.safetensors")));
        assert!(first == second, "the models of {a} and {b} differ");
        assert!(state(a) == state(b), "the checkpoints of {a} and {b} differ");
    }

    /// The rows of a CSV file, the header first.
    pub fn table(&self, name: &str) -> Vec<Vec<String>> {
        let mut reader =
            csv::ReaderBuilder::new().has_headers(false).from_path(self.path(name)).unwrap();
        reader.deserialize().map(Result::unwrap).collect()
    }
}

/// The flag for the GPU that is under test.
pub fn gpu() -> &'static str {
    match std::env::var_os("GRAPHMILL_TEST_CUDA") {
        Some(_) => "--device cuda",
        None if cfg!(target_os = "macos") => "--device metal",
        None => "--device vulkan",
    }
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Asserts that cells are equal, or are numbers that differ by rounding only.
#[track_caller]
pub fn assert_same_cells(found: &[String], expected: &[String]) {
    let same = |(a, b): (&String, &String)| match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(a), Ok(b)) => (a - b).abs() <= 1e-5,
        _ => a == b,
    };
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(same),
        "{found:?}, expected {expected:?}"
    );
}
