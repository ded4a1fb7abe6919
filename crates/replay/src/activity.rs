//! Keeps track of what the driver is being asked to do, and for which shader.
//!
//! A driver that crashes or hangs takes its process with it. For the error to name the step, another process must have
//! been told of it beforehand.

use std::cell::RefCell;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

/// The kinds of request that a driver can fail in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    Preparing,
    Compiling,
    Running,
    Copying,
    Closing,
}

/// What the driver is doing on this thread.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    /// The step that is under way, or `None` while the driver has nothing to do.
    pub step: Option<Step>,
    pub shader: String,
}

impl std::fmt::Display for Activity {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let doing = match self.step {
            None => "working on",
            Some(Step::Preparing) => "preparing the device for",
            Some(Step::Compiling) => "compiling",
            Some(Step::Running) => "running",
            Some(Step::Copying) => "copying the resources of",
            Some(Step::Closing) => "closing the device after",
        };
        write!(formatter, "{doing} {}", if self.shader.is_empty() { "a shader" } else { &self.shader })
    }
}

static OBSERVER: OnceLock<fn(&Activity)> = OnceLock::new();

thread_local! {
    static CURRENT: RefCell<Activity> = RefCell::default();
}

/// From now on, `observer` is called at each change of the activity and at each submit.
pub fn observe(observer: fn(&Activity)) {
    OBSERVER.get_or_init(|| observer);
}

/// A guard that restores the earlier activity when it is dropped.
#[must_use]
pub struct Scope(Activity);

fn change_to(activity: Activity) -> Activity {
    if let Some(observer) = OBSERVER.get() {
        observer(&activity);
    }
    CURRENT.replace(activity)
}

impl Drop for Scope {
    fn drop(&mut self) {
        change_to(std::mem::take(&mut self.0));
    }
}

pub(crate) fn current() -> Activity {
    CURRENT.with_borrow(Activity::clone)
}

/// Names the shader that the following steps are for.
pub fn about(shader: impl Into<String>) -> Scope {
    Scope(change_to(Activity { shader: shader.into(), ..current() }))
}

pub(crate) fn step(step: Step) -> Scope {
    Scope(change_to(Activity { step: Some(step), ..current() }))
}

/// Gives a new thread the activity of the one that started it, which the observer knows of already.
pub(crate) fn adopt(step: Step, shader: &str) {
    CURRENT.set(Activity { step: Some(step), shader: shader.into() });
}

/// Reports a submit. It belongs to the step that is under way, and outside any step it is a copy.
pub(crate) fn submit() -> Scope {
    step(current().step.unwrap_or(Step::Copying))
}
