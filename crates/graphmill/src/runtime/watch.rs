//! Someone whom training asks whether to go on.

use std::sync::Arc;

use super::event::Event;

/// Training waits for the answer. One that ends it leaves a finished run, as `max_steps` does.
#[derive(Clone)]
pub struct Watcher {
    /// Whether it is asked after each step too, and not only after each epoch.
    pub of_steps: bool,
    /// Gets an [`Event::Steps`] or an [`Event::Epoch`], and says whether to end training there.
    pub ends_training: Arc<dyn Fn(Event<'_>) -> bool + Send + Sync>,
}
