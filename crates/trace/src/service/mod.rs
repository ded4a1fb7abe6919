//! Carries a trace through a Perfetto service, which writes it into a system trace among other producers' packets.
//!
//! A session of the service gets two things. The slices go as track events, for Perfetto's viewer. The trace's own bytes
//! go in numbered pieces, in a field that Perfetto ignores. Putting those together gives the trace back, so every reader
//! works on a system trace as it does on ours, and a missing number shows exactly what the service has lost.

mod feed;
mod piece;
mod scan;
mod track_events;
mod unpack;

pub use feed::Feed;
pub use piece::Ending;
pub use track_events::CATEGORY;
pub(crate) use unpack::{Caveats, unpack};
