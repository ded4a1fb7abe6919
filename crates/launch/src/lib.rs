//! What the launcher tells the layer, through environment variables and orders, and what it hears back.
#![forbid(unsafe_code)]

mod orders;
mod ownership;
mod routes;
mod run;
mod settings;
mod status;
pub mod swap;

pub use orders::{Length, Order, OrderedCapture, Window, WindowStep};
pub use ownership::OwnedPath;
pub use routes::Route;
pub use run::{Run, RunState};
pub use settings::{LAYER_NAME, NamedCapture, Probing, STATUS_VARIABLE, Selection, Settings, Task, Tracing};
pub use status::{CaptureFailure, Event, Status};
