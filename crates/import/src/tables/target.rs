//! Which table of edges is to be predicted.

use super::schema::Schema;
use crate::links::abridged;
use crate::{Error, ImportOptions, Result, TaskType};

impl Schema {
    /// Leaves `target` set on the one table that is to be predicted, if the task is on links, and
    /// on none otherwise.
    pub(super) fn settle_target(&mut self, options: &ImportOptions) -> Result<()> {
        if options.task != Some(TaskType::Link) {
            if self.edges.iter().any(|edges| edges.negatives.is_some()) {
                return Err(self.needs_links("negatives"));
            }
            if self.edges.iter().any(|edges| edges.target) {
                return Err(self.needs_links("target"));
            }
            return Ok(());
        }
        options.refuse_for_links()?;
        if self.edges.is_empty() {
            return Err(Error::Usage(
                "a task on links needs a table of [[edges]] to predict".into(),
            ));
        }
        let target = self.find_target(options)?;
        for (number, edges) in self.edges.iter_mut().enumerate() {
            edges.target = number == target;
        }
        self.check_others(target)?;
        // One schema may serve both tasks. Its labels are then no features either.
        for nodes in &mut self.nodes {
            nodes.ignore.extend(nodes.label.take());
            nodes.unlabelled.clear();
        }
        Ok(())
    }

    fn needs_links(&self, key: &str) -> Error {
        let task = if self.origin.is_some() { "task = \"link\"" } else { "--task link" };
        Error::Usage(format!("{} needs {task}", self.flag(key)))
    }

    fn find_target(&self, options: &ImportOptions) -> Result<usize> {
        let triplets =
            self.edges.iter().map(|edges| self.triplet(edges)).collect::<Result<Vec<_>>>()?;
        let full_names: Vec<_> = triplets.iter().map(|names| names.join(":")).collect();
        let is_meant = |&at: &usize| match &options.target[..] {
            [] => self.edges[at].target || self.edges.len() == 1,
            names => names.iter().any(|name| name == triplets[at][1] || *name == full_names[at]),
        };
        let known = abridged(&full_names);
        match (0..self.edges.len()).filter(is_meant).collect::<Vec<_>>()[..] {
            [only] if options.target.len() <= 1 => Ok(only),
            _ if options.target.is_empty() => Err(Error::Usage(format!(
                "a task on links needs `target = true` on one table of edges; they are {known}"
            ))),
            _ => {
                Err(Error::Usage(format!("--target must name one of the tables of edges: {known}")))
            }
        }
    }

    /// Refuses what the tables beside `target` cannot have.
    fn check_others(&self, target: usize) -> Result<()> {
        let spec = &self.edges[target];
        let [source, _, destination] = self.triplet(spec)?;
        for other in self.edges.iter().filter(|edges| !edges.target) {
            let names = self.triplet(other)?;
            let name = names.join(":");
            if other.negatives.is_some() {
                return Err(Error::Usage(format!("{name} has negatives, but is not the target")));
            }
            let is_reversed =
                source != destination && [names[2], names[0]] == [source, destination];
            if is_reversed && other.is_at(&spec.file) {
                return Err(Error::Usage(format!(
                    "{name} is the target's own table reversed, and would give the held-out pairs \
                     away; remove it, since import adds the reverse of the training pairs"
                )));
            }
        }
        Ok(())
    }
}
