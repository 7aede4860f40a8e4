//! State diagrams, drawn by giving a machine every reply in every state that it can reach.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt::{Debug, Write};
use std::hash::Hash;

use statekeep_core::{Machine, Step};

/// What a machine can do: for each effect, where each reply leads.
#[derive(Debug)]
pub struct Chart {
    /// The machine's name.
    pub name: &'static str,
    /// How many distinct states it has, its memory included.
    pub states: usize,
    starts: BTreeSet<String>,
    edges: BTreeMap<(String, String), BTreeSet<String>>,
}

/// The name of an enum's variant, from its `Debug` form.
fn word(debug: &str) -> String {
    debug.chars().take_while(char::is_ascii_alphanumeric).collect()
}

/// A value's variant and those inside it, such as `Apply Recover`.
fn words(value: &impl Debug, most: usize) -> String {
    let debug = format!("{value:?}");
    let parts = debug
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|part| part.starts_with(char::is_uppercase));
    let is_wrapper = |part: &&str| {
        ["Diagnosis", "Warrant", "Survey", "Sighting", "Lineage", "SnapshotFacts"].contains(part)
    };
    let mut parts =
        parts.enumerate().filter(|(at, part)| *at == 0 || !is_wrapper(part)).map(|(_, part)| part);
    parts.by_ref().take(most).collect::<Vec<_>>().join(" ")
}

impl Chart {
    /// Explores from each of `starts`. `replies` lists what a world can answer to an effect.
    pub fn of<M>(
        name: &'static str,
        starts: impl IntoIterator<Item = M>,
        replies: impl Fn(&M::Effect) -> Vec<M::Reply>,
    ) -> Self
    where
        M: Machine<Effect: Debug, Reply: Debug, Outcome: Debug> + Clone + Eq + Hash,
    {
        let node = |machine: &M| match machine.step() {
            Step::Do(effect) => words(&effect, 2),
            Step::Finish(outcome) => format!("ends {}", words(&outcome, 1)),
        };
        let mut pending: Vec<M> = starts.into_iter().collect();
        let mut chart = Self {
            name,
            states: 0,
            starts: pending.iter().map(node).collect(),
            edges: BTreeMap::new(),
        };
        let mut seen: HashSet<M> = pending.iter().cloned().collect();
        while let Some(machine) = pending.pop() {
            let Step::Do(effect) = machine.step() else { continue };
            for reply in replies(&effect) {
                let (label, mut next) = (format!("{reply:?}"), machine.clone());
                let label = if label.contains('{') && !label.contains("Diagnosis") {
                    word(&label)
                } else {
                    words(&reply, 3)
                };
                next.resume(reply);
                chart.edges.entry((node(&machine), node(&next))).or_default().insert(label);
                pending.extend(seen.insert(next.clone()).then_some(next));
            }
        }
        Self { states: seen.len(), ..chart }
    }

    /// The diagram, in Mermaid's language.
    pub fn mermaid(&self) -> String {
        let id = |node: &str| node.replace(' ', "_");
        let mut text = String::from("stateDiagram-v2\n");
        for start in &self.starts {
            let _ = writeln!(text, "    [*] --> {}", id(start));
        }
        for ((from, to), labels) in &self.edges {
            let _ = writeln!(text, "    {} --> {}: {}", id(from), id(to), grouped(labels));
        }
        text
    }
}

/// Replies by kind, each with the second words that it came with: `Examined Ok/Empty`.
fn grouped(labels: &BTreeSet<String>) -> String {
    let mut kinds = BTreeMap::<_, BTreeSet<_>>::new();
    for label in labels {
        let mut words = label.split(' ');
        let kind = words.next().unwrap_or_default();
        let detail = match (kind, words.next(), words.next()) {
            ("Failed" | "Unfinished" | "Err", ..) => None,
            (_, Some("Corrupt"), cause) => cause,
            (_, detail, _) => detail,
        };
        kinds.entry(kind).or_default().extend(detail);
    }
    let spell = |(kind, details): (&str, BTreeSet<&str>)| {
        format!("{kind} {}", Vec::from_iter(details).join("/")).trim().to_owned()
    };
    kinds.into_iter().map(spell).collect::<Vec<_>>().join(", ")
}
