//! Long calls: the GIL is released, Ctrl-C is answered, and errors become exceptions.

use std::sync::atomic::Ordering;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use graphmill::internal::{self, Watcher};
use graphmill::{Context, ErrorKind, Event};
use pyo3::exceptions::{
    PyFileNotFoundError, PyFloatingPointError, PyKeyboardInterrupt, PyMemoryError, PyOSError,
    PyRuntimeError, PyValueError,
};
use pyo3::prelude::*;
use serde_json::json;

/// How often a waiting call looks for a signal.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

pub fn exception(error: impl Into<graphmill::Error>) -> PyErr {
    let error = error.into();
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Usage | ErrorKind::Data => PyValueError::new_err(message),
        ErrorKind::NotFound => PyFileNotFoundError::new_err(message),
        ErrorKind::Io => PyOSError::new_err(message),
        ErrorKind::OutOfMemory => PyMemoryError::new_err(message),
        ErrorKind::Diverged => PyFloatingPointError::new_err(message),
        ErrorKind::Interrupted => PyKeyboardInterrupt::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}

pub fn loader_exception(error: graphmill_batches::arrays::Error) -> PyErr {
    use graphmill_batches::arrays::Error::{Data, Invalid, Ranks, Storage, Threads, TooLarge};
    match error {
        Data(error @ graphmill_base::Error::CacheTooLarge { .. }) => {
            PyOSError::new_err(format!("{error}; lower cpu_cache_size"))
        }
        Data(error) => exception(error),
        Invalid(_) | Ranks(_) | Storage(_) => PyValueError::new_err(error.to_string()),
        TooLarge => PyMemoryError::new_err(error.to_string()),
        Threads(_) => PyOSError::new_err(error.to_string()),
    }
}

fn to_json(event: Event<'_>) -> Option<String> {
    let value = match event {
        Event::Note(text) => json!({"event": "note", "text": text}),
        Event::Warning(text) => json!({"event": "warning", "text": text}),
        Event::Progress { stage, done, total, loss, .. } => {
            json!({"event": "progress", "stage": stage, "done": done, "total": total, "loss": loss})
        }
        Event::Steps(steps) => json!(steps),
        Event::Epoch(epoch) => json!(epoch),
        Event::Trial(trial) => json!({"event": "note", "text": trial.to_string()}),
        Event::Run { seed, .. } => json!({"event": "run", "seed": seed}),
        _ => return None,
    };
    Some(value.to_string())
}

/// Runs `work` on threads of its own. `observer` gets its events as JSON on the calling thread,
/// which is where a notebook expects output. If it raises, or a signal does, the work is stopped.
pub fn long_call<T: Send>(
    py: Python<'_>,
    threads: Option<usize>,
    observer: Option<&Bound<'_, PyAny>>,
    work: impl FnOnce(&Context) -> PyResult<T> + Send,
) -> PyResult<T> {
    long_call_in(py, Context::new(threads).map_err(exception)?, observer, work)
}

/// The same, in a context that the caller has set up.
pub fn long_call_in<T: Send>(
    py: Python<'_>,
    context: Context,
    observer: Option<&Bound<'_, PyAny>>,
    work: impl FnOnce(&Context) -> PyResult<T> + Send,
) -> PyResult<T> {
    watched_call(py, context, Listeners { observer, on_step: None, on_epoch: None }, work)
}

/// The Python functions that get the events of a call, as JSON.
#[derive(Clone, Copy)]
pub struct Listeners<'a, 'py> {
    pub observer: Option<&'a Bound<'py, PyAny>>,
    /// Training waits for these two, and ends if one returns true.
    pub on_step: Option<&'a Bound<'py, PyAny>>,
    pub on_epoch: Option<&'a Bound<'py, PyAny>>,
}

/// What the work sends to the calling thread.
enum Message {
    Event(String),
    Question { line: String, is_of_step: bool, answer: Sender<bool> },
}

impl Listeners<'_, '_> {
    fn hear(&self, message: &Message) -> PyResult<()> {
        match message {
            Message::Event(line) => self.observer.map_or(Ok(()), |it| it.call1((line,)).map(drop)),
            Message::Question { line, is_of_step, answer } => {
                if let Some(function) = if *is_of_step { self.on_step } else { self.on_epoch } {
                    let _ = answer.send(function.call1((line,))?.is_truthy()?);
                }
                Ok(())
            }
        }
    }

    /// Has `context` send all that these listen to.
    fn connect(&self, context: Context, messages: Sender<Message>) -> Context {
        let events = messages.clone();
        let context = context
            .on_event(move |event| drop(to_json(event).map(|it| events.send(Message::Event(it)))));
        if self.on_step.or(self.on_epoch).is_none() {
            return context;
        }
        let ask = move |event: Event<'_>| {
            let (answer, answered) = channel();
            let is_of_step = matches!(event, Event::Steps(_));
            let line = to_json(event).unwrap_or_default();
            let _ = messages.send(Message::Question { line, is_of_step, answer });
            // A question that is dropped without an answer ends nothing.
            answered.recv().unwrap_or(false)
        };
        let watcher = Watcher { of_steps: self.on_step.is_some(), ends_training: Arc::new(ask) };
        internal::watched(context, watcher)
    }
}

/// The same, with all kinds of `listeners`.
pub fn watched_call<T: Send>(
    py: Python<'_>,
    context: Context,
    listeners: Listeners<'_, '_>,
    work: impl FnOnce(&Context) -> PyResult<T> + Send,
) -> PyResult<T> {
    let (sender, messages) = channel();
    let context = listeners.connect(context, sender);
    let stop = context.stop_flag();
    let mut messages = Mutex::new(messages);
    std::thread::scope(|scope| {
        // The context goes with the work, so the channel closes when that ends.
        let worker = std::thread::Builder::new().spawn_scoped(scope, move || work(&context))?;
        let mut raised = None;
        loop {
            let next =
                py.detach(|| messages.get_mut().map(|it| it.recv_timeout(SIGNAL_INTERVAL)).ok());
            // The message lives until the flag is set, so work that waits for it takes no more steps.
            let heard = match &next {
                None | Some(Err(RecvTimeoutError::Disconnected)) => break,
                Some(Ok(message)) if raised.is_none() => listeners.hear(message),
                _ => Ok(()),
            };
            if let Err(error) = heard.and_then(|()| py.check_signals()) {
                stop.store(true, Ordering::Relaxed);
                raised.get_or_insert(error);
            }
        }
        let result = py.detach(|| worker.join().ok());
        let failed =
            || Err(PyRuntimeError::new_err("an internal error in graphmill; please report it"));
        raised.map_or_else(|| result.unwrap_or_else(failed), Err)
    })
}
