//! Failures that happen after the call that caused them has returned.
//!
//! CubeCL runs each device on a thread of its own. When a task panics there, as it does when memory
//! runs out, CubeCL skips it and reports success. A panic hook is the only place to learn of it.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once, OnceLock};

thread_local! {
    /// Where this thread's panics go in place of standard error.
    static WATCHER: RefCell<Option<Fault>> = const { RefCell::new(None) };
}

/// The first failure of a device. It stays, since any later result may build on the skipped work.
#[derive(Clone, Debug, Default)]
pub struct Fault(Arc<OnceLock<String>>);

impl Fault {
    pub fn record(&self, reason: &str) {
        self.0.get_or_init(|| summary(reason));
    }

    pub fn reason(&self) -> Option<&str> {
        self.0.get().map(String::as_str)
    }

    /// Takes all panics of this thread from now on, and returns who took them before.
    pub fn watch_this_thread(&self) -> Option<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let earlier = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                match WATCHER.try_with(|watcher| watcher.borrow().clone()) {
                    Ok(Some(fault)) => fault.record(message(panic.payload())),
                    _ => earlier(panic),
                }
            }));
        });
        WATCHER.replace(Some(self.clone()))
    }

    /// Runs a call that waits for the device, and so panics if the device's thread does.
    pub fn guard<T>(&self, call: impl FnOnce() -> Result<T, String>) -> Option<T> {
        let earlier = self.watch_this_thread();
        let result = panic::catch_unwind(AssertUnwindSafe(call));
        WATCHER.set(earlier);
        let result = result.unwrap_or_else(|panic| Err(message(&*panic).into()));
        result.inspect_err(|reason| self.record(reason)).ok().filter(|_| self.reason().is_none())
    }
}

fn message(payload: &dyn std::any::Any) -> &str {
    let owned = || payload.downcast_ref::<String>().map(String::as_str);
    payload.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("a panic")
}

/// One line, without the backtrace or the kernel's source that CubeCL appends.
fn summary(reason: &str) -> String {
    let end = ["Backtrace:", "[Source]", "   0: "].iter().filter_map(|it| reason.find(it)).min();
    reason[..end.unwrap_or(reason.len())].split_whitespace().collect::<Vec<_>>().join(" ")
}
