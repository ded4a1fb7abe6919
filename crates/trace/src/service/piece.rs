//! The message that holds a part of a trace inside a system trace. Its field numbers are part of the format.

use prost::{Enumeration, Message};

/// The field of Perfetto's `TracePacket` that holds a [`Piece`].
pub const PIECE_FIELD: u32 = 1894;
/// The most bytes in one piece. A service handles small packets best, and a module can have megabytes.
pub const PIECE_BYTES: usize = 32 << 10;

#[derive(Clone, Message)]
pub struct Piece {
    /// A random number that all the pieces from one `record` share.
    #[prost(fixed64, tag = "1")]
    pub run: u64,
    /// How many pieces with bytes come before it in its run.
    #[prost(uint64, tag = "2")]
    pub number: u64,
    #[prost(bytes, tag = "3")]
    pub bytes: Vec<u8>,
    /// Whether it ends a group of whole packets. Other runs' packets may be put between groups, and not inside one.
    #[prost(bool, tag = "4")]
    pub ends_group: bool,
    /// Only a run's last piece has this, and that piece has no bytes.
    #[prost(enumeration = "Ending", optional, tag = "5")]
    pub ending: Option<i32>,
    /// Whether it has work from before the session began, whose track events were therefore left out.
    #[prost(bool, tag = "6")]
    pub predates_session: bool,
}

/// Why a session gets no more of a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Ending {
    RecordingEnded = 1,
    SessionEnded = 2,
}
