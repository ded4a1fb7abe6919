//! What the launcher tells a layer that is already running, and how far each process has got with it.

use serde::{Deserialize, Serialize};

use crate::routes::Route;
use crate::swap::Swap;

/// Every process of the run obeys each order, even one that joins later.
#[derive(Clone, Serialize, Deserialize)]
pub enum Order {
    /// Measures a window of frames. It ends any earlier window.
    Open(Window),
    /// Ends the window now, if it has not ended by itself.
    Close,
    /// Says what is bound in the compared shader's place from now on.
    Swap(Swap),
}

/// Some consecutive frames, which get a trace of their own.
#[derive(Clone, Serialize, Deserialize)]
pub struct Window {
    /// It is larger than that of any earlier window. A run without orders has only window 0.
    pub number: u32,
    pub trace: Route,
    /// How many frames pass before the window starts.
    pub skip: u64,
    pub length: Length,
    /// The selectors of the shaders to probe, if any are probed. An empty list selects every shader.
    pub probes: Option<Vec<String>>,
    pub captures: Vec<OrderedCapture>,
}

/// When a window ends, unless it is closed earlier.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub enum Length {
    #[default]
    UntilClosed,
    Frames(u64),
    /// It ends once its later frames have brought no new shader.
    UntilRepeated,
}

impl From<Option<u64>> for Length {
    fn from(frames: Option<u64>) -> Self {
        frames.map_or(Self::UntilClosed, Self::Frames)
    }
}

/// Asks for a shader's next dispatch.
#[derive(Clone, Serialize, Deserialize)]
pub struct OrderedCapture {
    /// The index under which the status file has its events.
    pub index: usize,
    pub selector: String,
    /// A dispatch of another size is taken only in the second half of the window.
    pub groups: Option<[u32; 3]>,
    pub file: Route,
}

/// How far one process has got with a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WindowStep {
    /// It is opening the trace, and making twins.
    Preparing,
    Opened,
    /// It has submitted work in the window.
    Worked,
    /// It has no instance left, or is exiting. All that it has measured is written.
    Left,
    /// The window is over, and all of it is written.
    Closed,
}
