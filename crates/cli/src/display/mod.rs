//! What the user sees: results on standard output, and notes and progress on standard error.

mod info;
mod log_file;
mod parts;
mod training;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use graphmill::internal::{Benchmark, Finding, shown_score};
use graphmill::{Event, Exchange, Outcome};
use graphmill_base::Size;
use indicatif::{HumanCount, ProgressBar, ProgressState, ProgressStyle};
use serde_json::{Value, json};

use self::log_file::LogFile;

/// Where there is no terminal to draw a bar on, a long stage logs a line this often.
const LOG_INTERVAL: Duration = Duration::from_secs(60);

struct Stage {
    name: String,
    bar: ProgressBar,
    logged: Instant,
}

pub struct Display {
    json: bool,
    profile: bool,
    /// Of several ranks, only the first prints.
    speaks: bool,
    stage: Mutex<Option<Stage>>,
    /// The first failure to write a result, other than a closed pipe.
    failure: OnceLock<io::Error>,
    log: OnceLock<LogFile>,
    /// Warnings that wait for the command's result to be printed, if they are to.
    held_warnings: Mutex<Option<Vec<String>>>,
}

fn to_value(result: &impl serde::Serialize) -> Value {
    serde_json::to_value(result).expect("plain data serialises")
}

fn score(value: Option<f64>) -> String {
    value.map_or("-".into(), shown_score)
}

fn hits(title: &str, rate: Option<f64>) -> String {
    rate.map_or(String::new(), |rate| format!("  {title} {:.0}%", 100.0 * rate))
}

fn gpu_hits([features, graph]: [Option<f64>; 2]) -> String {
    hits("GPU feature hits", features) + &hits("GPU graph hits", graph)
}

fn exchanged(exchange: Exchange) -> String {
    let Exchange { sent_bytes, wait_seconds, remote_hit_rate, .. } = exchange;
    let hits = hits("remote cache hits", remote_hit_rate);
    format!("  sent {}  waited {wait_seconds:.3} s{hits}", Size(sent_bytes))
}

/// Names come from users' files, and must not steer the terminal.
fn printable(text: &str) -> String {
    let escape = |it: char| {
        if it.is_control() && it != '\n' { it.escape_default().collect() } else { it.to_string() }
    };
    text.chars().map(escape).collect()
}

fn bar_style(counts_batches: bool) -> ProgressStyle {
    let template = match counts_batches {
        true => "{prefix} [{bar:24}] {pos}/{len}  {msg}  {rate} batches/s  {eta} left",
        false => "{prefix} [{bar:24}] {percent}%  {eta} left",
    };
    let rate = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
        let _ = write!(out, "{:.1}", state.per_sec());
    };
    let style = ProgressStyle::with_template(template).expect("a valid template");
    style.with_key("rate", rate).progress_chars("=> ")
}

impl Display {
    pub fn new(json: bool, profile: bool, speaks: bool) -> Self {
        Self {
            json,
            profile,
            speaks,
            stage: Mutex::default(),
            failure: OnceLock::new(),
            log: OnceLock::new(),
            held_warnings: Mutex::default(),
        }
    }

    /// Copies all later lines to the log at `path`, on the rank that prints them.
    pub fn copy_to(
        &self,
        path: &Path,
        run_folder: Option<&Path>,
        arguments: &[OsString],
    ) -> graphmill::Result {
        if self.speaks {
            let _ = self.log.set(LogFile::open(path, run_folder, arguments)?);
        }
        Ok(())
    }

    fn copy_to_log(&self, line: &str) {
        if let Some(log) = self.log.get() {
            log.add(line);
        }
    }

    fn print_to_stderr(&self, text: &str) {
        let line = printable(text);
        self.copy_to_log(&line);
        // In one write, since a launcher may merge the two streams.
        let _ = io::stderr().write_all((line + "\n").as_bytes());
    }

    fn stage(&self) -> MutexGuard<'_, Option<Stage>> {
        self.stage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn clear_bar(&self) {
        if let Some(stage) = self.stage().take() {
            stage.bar.finish_and_clear();
        }
    }

    /// Prints a result, as JSON or for people. A reader that has gone away does not stop the work.
    fn result(&self, json: Value, text: String) {
        self.clear_bar();
        let line = if self.json { json.to_string() } else { printable(&text) };
        self.copy_to_log(&line);
        if self.speaks
            && let Err(error) = writeln!(io::stdout(), "{line}")
            && error.kind() != io::ErrorKind::BrokenPipe
        {
            let _ = self.failure.set(error);
        }
    }

    pub fn note(&self, text: &str) {
        self.clear_bar();
        if self.speaks {
            self.print_to_stderr(text);
        }
    }

    fn held_warnings(&self) -> MutexGuard<'_, Option<Vec<String>>> {
        self.held_warnings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps all later warnings for the end, where a long summary cannot push them out of sight.
    pub fn hold_warnings(&self) {
        *self.held_warnings() = Some(Vec::new());
    }

    fn release_warnings(&self) {
        let held = self.held_warnings().take();
        held.iter().flatten().for_each(|text| self.warning(text));
    }

    fn warning(&self, text: &str) {
        match &mut *self.held_warnings() {
            Some(held) => held.push(text.into()),
            None => self.note(&format!("warning: {text}")),
        }
    }

    pub fn error(&self, error: &str) {
        self.release_warnings();
        self.note(&format!("error: {error}"));
    }

    /// The exit status of a command that succeeded.
    pub fn finish(&self) -> u8 {
        self.release_warnings();
        let of_output =
            self.failure.get().map(|it| format!("cannot write to standard output: {it}"));
        let of_log = self.log.get().and_then(LogFile::failure).map(|it| it.to_string());
        let Some(error) = of_output.or(of_log) else { return 0 };
        self.error(&error);
        1
    }

    pub fn event(&self, event: Event<'_>) {
        match event {
            Event::Note(text) => self.note(text),
            Event::Warning(text) => self.warning(text),
            Event::Progress { stage, done, total, loss, hit_rate, .. } => {
                let loss = loss.map(|loss| format!("loss {loss:.4}{}", hits("cache", hit_rate)));
                self.progress(stage, done, total, loss);
            }
            Event::Steps(steps) => self.steps(steps),
            Event::Epoch(epoch) => self.epoch(epoch),
            Event::Trial(trial) => self.result(to_value(trial), trial.to_string()),
            Event::Run { seed, outcome: Outcome { metric, valid, test, .. }, .. } => self.result(
                json!({"event": "run", "seed": seed, "metric": metric, "valid": valid, "test": test}),
                format!("seed {seed}: {metric}  valid {}  test {}", score(*valid), score(*test)),
            ),
            _ => {}
        }
    }

    fn progress(&self, name: &str, done: u64, total: u64, loss: Option<String>) {
        let mut stage = self.stage();
        if let Some(ended) = stage.take_if(|stage| stage.name != name) {
            ended.bar.finish_and_clear();
        }
        let stage = stage.get_or_insert_with(|| {
            let bar =
                ProgressBar::new(total).with_style(bar_style(false)).with_prefix(printable(name));
            let bar = bar.with_position(done);
            bar.reset_eta();
            Stage { name: name.into(), bar, logged: Instant::now() }
        });
        if let Some(loss) = &loss {
            if stage.bar.message().is_empty() {
                stage.bar.set_style(bar_style(true));
            }
            stage.bar.set_message(loss.clone());
        }
        stage.bar.set_length(total);
        stage.bar.set_position(done);
        if stage.logged.elapsed() >= LOG_INTERVAL && !io::stderr().is_terminal() {
            stage.logged = Instant::now();
            let (percent, loss) =
                (100.0 * done as f64 / total.max(1) as f64, loss.unwrap_or_default());
            self.print_to_stderr(&format!("{name}: {percent:.0}%  {loss}"));
        }
    }

    pub fn outcome(&self, outcome: &Outcome) {
        let (metric, valid, test) = (outcome.metric, score(outcome.valid), score(outcome.test));
        let mut text = match &outcome.spread {
            None => format!("{metric}  valid {valid}  test {test}"),
            Some(spread) => {
                let [valid_std, test_std] = [spread.valid_std, spread.test_std]
                    .map(|it| it.map_or(String::new(), |it| format!(" ± {}", shown_score(it))));
                format!(
                    "{metric} over {} runs  valid {valid}{valid_std}  test {test}{test_std}",
                    spread.runs
                )
            }
        };
        text.extend(outcome.baseline.map(|it| format!("  baseline {}", shown_score(it))));
        let others = outcome.scores.iter().filter(|(name, _)| **name != metric.to_string());
        let others: Vec<_> =
            others.map(|(name, &it)| format!("{name} {}", shown_score(it))).collect();
        if !others.is_empty() {
            self.note(&format!("other test scores: {}", others.join(", ")));
        }
        self.result(to_value(outcome), text);
    }

    pub fn findings(&self, findings: &[Finding]) {
        let lines: Vec<_> =
            findings.iter().map(|it| format!("{:8} {}", it.topic, it.text)).collect();
        self.result(
            findings.iter().map(|it| (it.topic, it.text.as_str())).collect(),
            lines.join("\n"),
        );
    }

    pub fn predicted(&self, rows: usize, out: &Path) {
        let json = json!({"event": "done", "rows": rows, "out": out.to_string_lossy()});
        self.result(json, format!("wrote {} rows to {}", HumanCount(rows as u64), out.display()));
    }

    pub fn benchmark(&self, workload: &str, benchmark: &Benchmark) {
        let Benchmark { batch_s, load_s, input_nodes, first_batch_s, last_loss, peak_gib, .. } =
            *benchmark;
        let mut json = json!({"peer": "graphmill", "workload": workload});
        for (key, value) in to_value(benchmark).as_object().into_iter().flatten() {
            json[key] = value.clone();
        }
        let deviation = benchmark.batch_s_std.map(|it| format!(", deviation {it:.4} s"));
        let deviation = deviation.unwrap_or_default();
        let mut text = format!(
            "{workload}: {batch_s:.4} s per batch ({load_s:.4} s of it waiting{deviation}), {} input nodes\n\
             first batch after {first_batch_s:.2} s, last loss {last_loss:.3}",
            HumanCount(input_nodes)
        );
        text.extend(peak_gib.map(|peak| format!(", peak memory {peak:.2} GiB")));
        text.extend(benchmark.peak_gpu_gib.map(|peak| format!(", peak GPU memory {peak:.2} GiB")));
        text.extend(benchmark.serial_share.map(|it| format!(", serial share {:.1}%", 100.0 * it)));
        text += &hits("cache hits", benchmark.hit_rate);
        text += &gpu_hits([benchmark.gpu_feature_hit_rate, benchmark.gpu_graph_hit_rate]);
        text.extend(
            benchmark
                .exchange
                .map(|it| format!("\n{} ranks, per batch:{}", it.ranks, exchanged(it))),
        );
        self.result(json, text);
    }
}
