//! What the launcher and the feeder say to each other.
//!
//! The feeder writes a [`Message`] as JSON on each line of its standard output. The launcher says only that the trace
//! is complete, by closing the feeder's standard input. That also happens if the launcher is killed.

use std::fmt;

use serde::{Deserialize, Serialize};
use shaderprof_trace::CATEGORY;

/// The first argument of the process that starts the feeder, and that of the feeder. The trace's path follows.
pub const STARTER_FLAG: &str = "--internal-start-feeder";
pub const FEEDER_FLAG: &str = "--internal-feeder";

#[derive(Serialize, Deserialize)]
pub enum Message {
    /// The sessions that are running have been joined, so the program may start.
    Ready,
    /// The feeder is still sending the end of the trace.
    Busy,
    Notice(Notice),
    Done,
}

/// What the user is told about the service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice {
    NoService {
        socket: String,
        reason: String,
    },
    NoSession,
    /// A session has ended before the layer wrote anything.
    SessionMissedProgram,
    ServiceLeft,
    ServiceHangs,
    /// The feeder itself cannot go on, for this reason.
    Failed(String),
    /// A session has started after the program did.
    SessionStarted,
    SessionEnded,
    /// This many sessions have confirmed that they got the whole trace.
    Delivered(usize),
}

impl Notice {
    pub fn is_trouble(&self) -> bool {
        !matches!(self, Self::SessionStarted | Self::SessionEnded | Self::Delivered(_))
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoService { socket, reason } => write!(
                f,
                "no Perfetto service can be reached at {socket}: {reason}. Start `traced`, or set \
                 PERFETTO_PRODUCER_SOCK_NAME to its socket"
            ),
            Self::NoSession => write!(
                f,
                "no Perfetto session collects the category {CATEGORY} yet, or the service does not answer. A session that \
                 starts while the program runs gets the recording"
            ),
            Self::SessionMissedProgram => {
                write!(f, "a Perfetto session has ended before anything was recorded. Start another")
            }
            Self::ServiceLeft => write!(f, "the Perfetto service has gone away. Start `traced` and a session again"),
            Self::ServiceHangs => write!(f, "the Perfetto service does not answer. Check that `traced` is not stopped"),
            Self::Failed(reason) => write!(f, "the Perfetto service gets no more of the recording, because {reason}"),
            Self::SessionStarted => write!(f, "a Perfetto session has started, and gets the recording"),
            Self::SessionEnded => write!(f, "a Perfetto session has ended before the recording"),
            Self::Delivered(1) => write!(f, "sent the recording to a Perfetto session"),
            Self::Delivered(sessions) => write!(f, "sent the recording to {sessions} Perfetto sessions"),
        }?;
        if self.is_trouble() { write!(f, ". shaderprof's own trace is not affected") } else { Ok(()) }
    }
}
