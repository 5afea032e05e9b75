//! What `import` and `info` say of a data set.

use std::cmp::Reverse;

use graphmill::internal::{RelationStatistics, Statistics, TargetStatistics, shown_score};
use graphmill::{Info, TimeRange};
use indicatif::{HumanBytes, HumanCount};
use serde_json::{Value, json};

use super::{Display, printable, to_value};

const BAR_WIDTH: u64 = 24;
/// Of more classes than these two together, only the largest and the smallest are listed.
const LARGEST_CLASSES: usize = 15;
const SMALLEST_CLASSES: usize = 5;
const LISTED_TARGETS: usize = 20;
/// Of more relations than this, only the first are listed, and without their statistics.
const LISTED_RELATIONS: usize = 20;
const NAMED_TARGET_RELATIONS: usize = 4;
const NAME_WIDTH: usize = 28;

impl Display {
    pub fn info(&self, info: &Info) {
        let mut lines = vec![describe(info, None)];
        lines.extend(info.partitioning.iter().flat_map(super::parts::lines));
        self.result(to_value(info), lines.join("\n"));
    }

    pub fn statistics(&self, info: &Info, statistics: &Statistics) {
        self.result(to_json(info, statistics), describe(info, Some(statistics)));
    }
}

/// The keys of `info`, with each statistic beside the count that it belongs to.
fn to_json(info: &Info, statistics: &Statistics) -> Value {
    let mut json = to_value(info);
    let node_types = json["node_types"].as_array_mut().into_iter().flatten();
    for (node_type, &isolated) in node_types.zip(&statistics.isolated) {
        node_type["isolated"] = isolated.into();
    }
    let relations = json["relations"].as_array_mut().into_iter().flatten();
    for (relation, more) in relations.zip(&statistics.relations) {
        for (key, value) in to_value(more).as_object().into_iter().flatten() {
            relation[key] = value.clone();
        }
    }
    let classes = statistics.class_counts.iter();
    json["class_counts"] =
        classes.map(|(name, nodes)| json!({"name": name, "nodes": nodes})).collect();
    if info.targets > 0 {
        json["target_statistics"] = to_value(&statistics.targets);
    }
    json["unlabelled"] = statistics.unlabelled.into();
    json
}

fn describe(info: &Info, statistics: Option<&Statistics>) -> String {
    let count = |number: usize| HumanCount(number as u64);
    let mut lines = vec![
        format!("{}: {} in {}", info.name, HumanBytes(info.bytes), info.path.display()),
        format!("nodes    {}", HumanCount(info.nodes)),
    ];
    for (id, it) in info.node_types.iter().enumerate() {
        let features = match &it.dtype {
            Some(dtype) => format!("{} {dtype}", count(it.features)),
            None => "no".into(),
        };
        let mut line = format!("  {}: {}, with {features} features", it.name, HumanCount(it.nodes));
        line.extend(it.times.as_ref().map(period));
        let isolated = statistics.and_then(|it| it.isolated.get(id));
        line.extend(isolated.map(|&nodes| format!("; {} isolated", HumanCount(nodes))));
        lines.push(line);
    }
    lines.push(format!("edges    {}", HumanCount(info.edges)));
    let unlisted = info.relations.len().saturating_sub(LISTED_RELATIONS);
    for (id, it) in info.relations.iter().enumerate().take(LISTED_RELATIONS) {
        let mut line = format!("  {}: {}", it.name, HumanCount(it.edges));
        line.extend(it.features.map(|features| format!(", with {} features", count(features))));
        line.extend(it.weighted.then_some(", weighted"));
        line.extend(it.times.as_ref().map(period));
        lines.push(line);
        let more = statistics.and_then(|it| it.relations.get(id)).filter(|_| unlisted == 0);
        lines.extend(more.into_iter().flat_map(relation_lines));
    }
    if unlisted > 0 {
        lines.push(format!("  ... {} more relations; --json lists all", count(unlisted)));
    }
    if !info.target_relations.is_empty() && info.labelled.is_none() {
        lines.extend(link_lines(info));
        return lines.join("\n");
    }
    let Some(node_type) = info.labelled_type.as_ref().or(info.target_relations.first()) else {
        return lines.join("\n") + "\nlabels   none";
    };
    let any_number = if info.multilabel { ", any number per node" } else { "" };
    let mut line = match info.targets {
        0 => format!("labels   {} classes on '{node_type}'{any_number}", count(info.classes)),
        1 => format!("labels   a number to predict on '{node_type}'"),
        targets => format!("labels   {} numbers to predict on '{node_type}'", count(targets)),
    };
    if info.labelled == Some("examples") {
        line += " at given times";
    }
    line.extend(info.horizon.as_ref().map(|horizon| format!(", {horizon} ahead")));
    let unlabelled = statistics.and_then(|it| it.unlabelled);
    line.extend(unlabelled.map(|nodes| format!("; {} unlabelled", HumanCount(nodes))));
    lines.push(line);
    if let Some((statistics, unlabelled)) = statistics.zip(unlabelled) {
        let nodes =
            info.node_types.iter().find(|it| it.name == *node_type).map_or(0, |it| it.nodes);
        let labelled = match info.labelled {
            Some(_) => statistics.class_counts.iter().map(|(_, examples)| examples).sum(),
            None => nodes.saturating_sub(unlabelled),
        };
        lines.extend(class_lines(&statistics.class_counts, labelled));
        lines.extend(statistics.targets.iter().take(LISTED_TARGETS).map(target_line));
    }
    let [train, valid, test] = [info.train, info.valid, info.test].map(count);
    lines.push(format!("split    {train} train, {valid} valid, {test} test"));
    lines.join("\n")
}

fn period(times: &TimeRange) -> String {
    format!(", from {} to {}", times.first, times.last)
}

fn link_lines(info: &Info) -> Vec<String> {
    let count = |number: usize| HumanCount(number as u64);
    let targets = &info.target_relations;
    let named = targets.len().min(NAMED_TARGET_RELATIONS);
    let mut task = format!("task     link: the edges of {}", targets[..named].join(", "));
    if named < targets.len() {
        task += &format!(" and {} more", count(targets.len() - named));
    }
    task.extend(info.metric.as_ref().map(|metric| format!(", scored by {metric}")));
    let [train, valid, test] = [info.train, info.valid, info.test].map(count);
    let mut lines = vec![task, format!("split    {train} train, {valid} valid, {test} test pairs")];
    if info.valid_negatives.or(info.test_negatives).is_some() {
        let [valid, test] =
            [info.valid_negatives, info.test_negatives].map(|it| count(it.unwrap_or(0)));
        lines.push(format!("  negatives: {valid} valid, {test} test"));
    }
    if let Some(negatives) = info.negatives_per_pair {
        lines.push(format!("  negatives: {} for each held-out pair", count(negatives)));
    }
    lines
}

fn relation_lines(relation: &RelationStatistics) -> Vec<String> {
    let RelationStatistics { degree_histogram, mean_degree, .. } = relation;
    let [loops, repeated, median, max] =
        [relation.self_loops, relation.repeated_edges, relation.median_degree, relation.max_degree]
            .map(HumanCount);
    let mut lines = vec![format!("    self-loops {loops}, repeated edges {repeated}")];
    let homophily = relation.homophily.zip(relation.chance_homophily);
    lines.extend(
        homophily.map(|(found, chance)| format!("    homophily {found:.3}, by chance {chance:.3}")),
    );
    lines.push(format!("    in-degree: median {median}, mean {mean_degree:.1}, max {max}"));
    let degrees = |band: usize| match band {
        0 | 1 => band.to_string(),
        _ => format!("{}-{}", HumanCount(1 << (band - 1)), HumanCount(u64::MAX >> (64 - band))),
    };
    let bands = degree_histogram.iter().enumerate().skip_while(|(_, nodes)| **nodes == 0);
    let rows: Vec<_> = bands.map(|(band, &nodes)| (degrees(band), nodes)).collect();
    lines.extend(bars(&rows, degree_histogram.iter().sum()).map(|line| format!("      {line}")));
    lines
}

fn target_line(target: &TargetStatistics) -> String {
    let name = shortened(&target.name);
    if target.nodes == 0 {
        return format!("  {name}: no node has a label");
    }
    let [least, mean, greatest] = [target.least, target.mean, target.greatest].map(shown_score);
    format!("  {name}: from {least} to {greatest}, mean {mean}")
}

/// The largest class comes first.
fn class_lines(classes: &[(String, u64)], labelled: u64) -> Vec<String> {
    let mut classes: Vec<_> = classes.iter().collect();
    classes.sort_by_key(|(_, nodes)| Reverse(*nodes));
    let left_out = classes.len().saturating_sub(LARGEST_CLASSES + SMALLEST_CLASSES);
    if left_out > 0 {
        classes.drain(LARGEST_CLASSES..LARGEST_CLASSES + left_out);
    }
    let rows: Vec<_> = classes.iter().map(|(name, nodes)| (shortened(name), *nodes)).collect();
    let mut lines: Vec<_> = bars(&rows, labelled).map(|line| format!("  {line}")).collect();
    if left_out > 0 {
        let gap = format!("  ... {} more; --json lists all", HumanCount(left_out as u64));
        lines.insert(LARGEST_CLASSES, gap);
    }
    lines
}

/// A name on one line, and within its column.
fn shortened(name: &str) -> String {
    let name = printable(name).replace('\n', "\\n");
    match name.chars().count() > NAME_WIDTH {
        true => name.chars().take(NAME_WIDTH - 3).chain("...".chars()).collect(),
        false => name,
    }
}

/// A line per row: its name, its count, its share of `total`, and a bar unless the count is 0.
fn bars(rows: &[(String, u64)], total: u64) -> impl Iterator<Item = String> {
    let name_width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    let largest = rows.iter().map(|row| row.1).max().unwrap_or(0).max(1);
    let count_width = HumanCount(largest).to_string().len();
    rows.iter().map(move |(name, nodes)| {
        let bar = "#".repeat((nodes * BAR_WIDTH).div_ceil(largest) as usize);
        let percent = 100.0 * *nodes as f64 / total.max(1) as f64;
        let nodes = HumanCount(*nodes).to_string();
        format!("{name:name_width$}  {nodes:>count_width$}  {percent:5.1}%  {bar}")
            .trim_end()
            .into()
    })
}
