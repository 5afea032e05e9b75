//! `report.html`: one page about a finished run, with no script and no other file.

mod axis;
mod chart;
mod classes;
mod columns;
mod elements;
mod links;
mod plot;
mod scores;
mod search;
mod targets;

use graphmill_dataset::{Dataset, Split};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::Value;

use crate::config::{Eval, as_typed};
use crate::data::Info;
use crate::infer::{Comparison, LinkFindings};
use crate::run::{Position, RunRecord, SearchRecord};
use crate::runtime::{Epoch, Outcome};
use crate::task::{Breakdown, Detail, Task, TaskRecord};
use chart::{Across, Curve, chart};
use elements::{bar, count, duration, legible, legible_within, metric_name, score, section};

/// Should any markup ever slip through, it can neither run nor fetch anything.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

/// A run that has ended.
pub(crate) struct Report<'a> {
    pub dataset: &'a Dataset,
    pub record: &'a RunRecord,
    pub position: &'a Position,
    pub outcome: &'a Outcome,
}

/// What the final scoring has found beside the [`Outcome`].
pub(crate) enum Findings<'a> {
    Nodes {
        task: &'a dyn Task,
        record: &'a TaskRecord,
        breakdown: Option<Box<Breakdown<'a>>>,
        comparison: Option<Comparison>,
    },
    Links(Option<LinkFindings>),
}

impl Findings<'_> {
    fn comparison(&self) -> Option<Comparison> {
        match self {
            Self::Nodes { comparison, .. } => *comparison,
            Self::Links(found) => found.as_ref()?.comparison,
        }
    }

    /// The split that the detailed scores are of.
    fn split(&self) -> Option<Split> {
        match self {
            Self::Nodes { breakdown, .. } => breakdown.as_ref().map(|it| it.split),
            Self::Links(found) => found.as_ref().map(|it| it.split),
        }
    }
}

impl Report<'_> {
    pub fn page(&self, findings: Findings<'_>, search: Option<&SearchRecord>) -> String {
        let Self { record, .. } = self;
        let data = legible(&record.data_name);
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (record.settings.model) " on " (data) " · graphmill" }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    header {
                        p.note { "graphmill " (env!("CARGO_PKG_VERSION")) " · training report" }
                        h1 { (record.settings.model) " on " bdi { (data) } }
                        @if let Some(label) = self.label() {
                            p #label { "It predicts " strong { bdi { (legible(&label)) } } "." }
                        }
                        p.note { (self.data_summary()) }
                    }
                    (self.headline(findings.comparison()))
                    (self.warnings(findings.comparison()))
                    @if let Some(text) = self.caveat(findings.split()) { p.caveat { (text) } }
                    main {
                        (self.curves())
                        (self.details(findings))
                        @if let Some(search) = search { (search::sections(search, self.outcome)) }
                        (columns::used_and_dropped(self.dataset))
                        (self.times())
                        (self.settings())
                    }
                }
            }
        };
        page.into_string() + "\n"
    }

    fn details(&self, findings: Findings<'_>) -> Markup {
        match findings {
            Findings::Links(found) => found.as_ref().map(links::sections).unwrap_or_default(),
            Findings::Nodes { task, record, breakdown, .. } => html! {
                @if let Some(mut breakdown) = breakdown {
                    @let split = breakdown.split;
                    @match &breakdown.detail {
                        Detail::Classes(it) => (classes::sections(it, split, record)),
                        Detail::Targets(it) => (targets::sections(it, split, record)),
                    }
                    (scores::by_band(&mut breakdown, task, self.record))
                }
                (scores::by_metric(self.outcome, task, record))
            },
        }
    }

    /// The columns of the labels, if they came from a table.
    fn label(&self) -> Option<String> {
        let task = self.dataset.task()?;
        let columns = match task.examples.edges() {
            Some(edges) => &self.dataset.edge_tables()[edges.table].columns,
            None => &self.dataset.node_types()[task.node_type].columns,
        };
        let names = columns.as_ref()?.label_names();
        (!names.is_empty()).then(|| names.join(", "))
    }

    fn data_summary(&self) -> String {
        let info = Info::of(self.dataset);
        let (nodes, edges) = (count(info.nodes), count(info.edges));
        if let Some(links) = self.dataset.links() {
            let [train, valid, test] =
                Split::ALL.map(|split| count(links.pairs(split).len() as u64));
            return format!(
                "{nodes} nodes · {edges} edges · \
                 {train} training, {valid} validation and {test} test pairs"
            );
        }
        let classes = self.record.task().map_or(0, |task| task.classes);
        let [classes, train, valid, test] =
            [classes, info.train, info.valid, info.test].map(|it| count(it as u64));
        let kind = match info.targets {
            0 if info.multilabel => "labels",
            0 => "classes",
            1 => "target",
            _ => "targets",
        };
        let noun = info.labelled.unwrap_or("nodes");
        format!(
            "{nodes} nodes · {edges} edges · {classes} {kind} · \
             {train} training, {valid} validation and {test} test {noun}"
        )
    }

    /// Whatever casts doubt on the scores stands next to them.
    fn warnings(&self, comparison: Option<Comparison>) -> Markup {
        const MAX_CHARACTERS: usize = 2000;
        html! {
            @if let Some(comparison) = comparison.filter(|it| !it.is_model_better) {
                p.caveat {
                    strong { "The model is no better than a trivial one: " }
                    (comparison.sentence()) "."
                }
            }
            @for warning in self.dataset.warnings() {
                p.caveat {
                    strong { "Import warned: " }
                    bdi { (legible_within(warning, MAX_CHARACTERS)) }
                }
            }
        }
    }

    /// Why the detailed scores are not those of the test split, if they are of another `split` or none.
    fn caveat(&self, split: Option<Split>) -> Option<&'static str> {
        let is_on_links = self.record.task().is_none();
        Some(match split {
            Some(Split::Test) => return None,
            Some(_) if is_on_links => {
                "There are no test pairs, so the detailed scores are those of the validation pairs."
            }
            Some(_) => {
                "No test node has a label, so the detailed scores are \
                 those of the validation nodes."
            }
            None if self.record.settings.no_test => {
                "The test was skipped (--no-test), so there are no detailed scores. \
                 Running again with --resume adds them."
            }
            None if is_on_links => "No pairs were held out and scored, so there are no scores.",
            None => {
                "No test node has a label and there is no validation score, so there are no \
                 detailed scores."
            }
        })
    }

    /// Of all epochs and of what followed the last.
    fn seconds(&self) -> f64 {
        self.position.history.iter().map(|it| it.seconds).sum::<f64>() + self.position.seconds
    }

    fn headline(&self, comparison: Option<Comparison>) -> Markup {
        let (metric, Position { history, step, best, .. }) =
            (metric_name(self.outcome.metric), self.position);
        let epochs = count(history.len() as u64);
        let kept = match best {
            Some(best) => (count(best.epoch.into()), format!("the best of {epochs} by validation")),
            None => (epochs, "the last".into()),
        };
        let steps = format!("{} step{}", count(*step), if *step == 1 { "" } else { "s" });
        let baseline = match comparison {
            Some(found @ Comparison { baseline, .. }) => (
                score(Some(baseline.score)),
                format!("{}, on the {}", baseline.answer, found.examples()),
            ),
            None => (score(None), String::new()),
        };
        let tiles = [
            ("Test", (score(self.outcome.test), metric.clone())),
            ("Validation", (score(self.outcome.valid), metric.clone())),
            ("Baseline", baseline),
            ("Epoch kept", kept),
            ("Time", (duration(self.seconds()), steps)),
        ];
        html! {
            dl #headline { @for (what, (value, note)) in tiles {
                div { dt { (what) } dd.value { (value) } dd.note { (note) } }
            } }
        }
    }

    fn curves(&self) -> Markup {
        let Position { history, best, .. } = self.position;
        let curve = |name, value: fn(&Epoch) -> Option<f64>| {
            let points = history.iter().filter_map(|it| Some((it.epoch.into(), value(it)?)));
            Curve { name, points: points.collect() }
        };
        let draw = |label: &str, curves: &[Curve]| {
            chart(
                label,
                curves,
                Across { noun: "epoch", count: history.len() },
                best.map(|it| it.epoch),
            )
        };
        let loss = [curve("training", |it| Some(it.loss)), curve("validation", |it| it.valid_loss)];
        let of_loss = match self.record.task().map(TaskRecord::is_regression) {
            Some(true) => {
                "By epoch, the mean over the nodes, with labels scaled to a deviation of 1."
            }
            Some(false) => "By epoch, the mean over the nodes.",
            None => "By epoch, the mean over the training pairs.",
        };
        let scores = [curve("training", |it| it.train), curve("validation", |it| it.valid)];
        let note = match scores[1].points.is_empty() {
            true => "By epoch. There is no validation score.",
            false if self.record.task().is_none() => "By epoch, on the validation pairs.",
            false if self.record.settings.eval == Some(Eval::Sampled) => {
                "By epoch, with sampled neighbours, and in training with dropout."
            }
            false => "By epoch. Training is scored with its sampling and dropout.",
        };
        let metric = &metric_name(self.outcome.metric);
        html! {
            (section("loss", "Loss", of_loss, draw("Loss", &loss)))
            (section("score", metric, note, draw(metric, &scores)))
        }
    }

    fn times(&self) -> Markup {
        let (times, total) = (&self.position.times, self.seconds());
        let in_turn = [
            ("Waiting for batches", times.wait),
            ("Forward", times.forward),
            ("Backward", times.backward),
            ("Optimiser", times.update),
            ("Validation", times.validate),
            ("Checkpoints", times.save),
            ("Final test", times.test),
        ];
        let exchange = (times.exchange > 0.0).then_some(("Other ranks", times.exchange));
        let in_turn: Vec<_> = in_turn.into_iter().chain(exchange).collect();
        let other = (total - in_turn.iter().map(|it| it.1).sum::<f64>()).max(0.0);
        let row = |(stage, seconds): (&str, f64)| {
            let share = seconds / total.max(f64::MIN_POSITIVE);
            html! { tr {
                th scope="row" { (stage) }
                td { (duration(seconds)) }
                td { (format!("{:.0}%", 100.0 * share)) }
                (bar(Some(share)))
            } }
        };
        let table = html! {
            div.scroll { table {
                thead { tr { th { "Stage" } th { "Time" } th { "Share" } td.bar {} } }
                tbody { @for stage in in_turn { (row(stage)) } (row(("Other", other))) }
                tbody.beside { (row(("Sampling *", times.sample))) (row(("Loading *", times.load))) }
            } }
            p.note { "* These overlap with the stages above, and add nothing to the total." }
        };
        let note = "The whole run, across resumes. Steps before a mid-epoch stop count as “Other”.";
        section("times", "Time per stage", note, table)
    }

    fn settings(&self) -> Markup {
        let settings = serde_json::to_value(&self.record.settings).expect("plain data serialises");
        let settings = settings.as_object().into_iter().flatten().filter(|it| !it.1.is_null());
        let list = html! {
            dl { @for (key, value) in settings {
                @match value {
                    Value::Object(entries) => @for (name, value) in entries {
                        div { dt { (key) } dd { bdi { (legible(name)) } "=" (as_typed(value)) } }
                    },
                    _ => div { dt { (key) } dd { (as_typed(value)) } },
                }
            } }
        };
        section("settings", "Settings", "As in config.toml, which --config takes.", list)
    }
}
