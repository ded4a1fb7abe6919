//! Sends the trace to one session, no faster than the service takes it.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use perfetto_sdk::data_source::StopGuard;
use shaderprof_trace::{Ending, Error, Feed};

use super::producer::{Instance, Producer};

/// After this many bytes we wait for the service to confirm them. Then the shared memory never fills up, not even for
/// the SDK's limit of eight sessions, and the SDK has no reason to block.
const WINDOW_BYTES: usize = 256 << 10;
/// A service that takes longer to confirm is taken to hang.
const LONGEST_ANSWER: Duration = Duration::from_secs(5);
/// How long the layer may take to write work that has finished. A session that stops is kept open for this long.
const LAYER_DELAY: Duration = Duration::from_millis(200);
/// How long a session that stops may be kept open in all. Perfetto's own limit is 5 s by default.
const LONGEST_STOP: Duration = Duration::from_secs(3);

/// Where a session stands after [`Session::advance`].
pub enum Standing {
    Open,
    /// The service has not answered for a long time. If it does after all, nothing is lost.
    Unanswered,
    /// The service has confirmed all that the session will get. This says why that is all, unless it got nothing.
    Over(Option<Ending>),
}

pub struct Session {
    pub instance: Instance,
    feed: Feed,
    unsent: VecDeque<Vec<u8>>,
    unconfirmed_bytes: usize,
    /// When we last asked the service to confirm, and whether it has.
    question: Option<(Instant, Arc<AtomicBool>)>,
    /// When the service asked us to stop. It waits for us until the guard is dropped.
    stop: Option<(Instant, StopGuard)>,
    /// The ending that has been written, after which nothing more is.
    ending: Option<Ending>,
}

impl Session {
    pub fn new(instance: Instance, feed: Feed) -> Self {
        Self { instance, feed, unsent: VecDeque::new(), unconfirmed_bytes: 0, question: None, stop: None, ending: None }
    }

    pub fn begin_stopping(&mut self, guard: StopGuard) {
        self.stop = Some((Instant::now(), guard));
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.is_some()
    }

    /// Sends what it can without waiting. There is no `trace` until the layer has made one.
    pub fn advance(&mut self, producer: &Producer, trace: Option<&File>, is_complete: bool) -> Result<Standing, Error> {
        if let Some((asked, is_confirmed)) = &self.question {
            if !is_confirmed.load(Relaxed) {
                return Ok(if asked.elapsed() > LONGEST_ANSWER { Standing::Unanswered } else { Standing::Open });
            }
            (self.question, self.unconfirmed_bytes) = (None, 0);
        }
        if self.ending.is_some() {
            return Ok(Standing::Over(self.ending));
        }

        let has_stopped_for = |time| self.stop.as_ref().is_some_and(|(asked, _)| asked.elapsed() > time);
        let (may_end, must_end) = (has_stopped_for(LAYER_DELAY), has_stopped_for(LONGEST_STOP));
        let has_caught_up = self.send_window(producer, trace)?;
        if has_caught_up && is_complete {
            self.ending = Some(Ending::RecordingEnded);
        } else if (has_caught_up && may_end) || must_end {
            self.ending = Some(Ending::SessionEnded);
        }
        if let Some(ending) = self.ending {
            let Some(last) = self.feed.last_packet(ending) else { return Ok(Standing::Over(None)) };
            // The rest of a group may be too much for a session that must end. Readers then find a piece missing.
            producer.write(self.instance, &[last]);
        }
        if self.ending.is_some() || !has_caught_up {
            self.question = Some((Instant::now(), producer.flush(self.instance)));
        }
        Ok(Standing::Open)
    }

    /// Returns whether all of the trace so far has been sent. Otherwise the window is full.
    fn send_window(&mut self, producer: &Producer, trace: Option<&File>) -> Result<bool, Error> {
        let mut packets = Vec::new();
        while self.unconfirmed_bytes < WINDOW_BYTES {
            if let Some(trace) = trace.filter(|_| self.unsent.is_empty()) {
                self.unsent = self.feed.next_packets(trace)?.into();
            }
            let Some(packet) = self.unsent.pop_front() else { break };
            self.unconfirmed_bytes += packet.len();
            packets.push(packet);
        }
        if !packets.is_empty() {
            producer.write(self.instance, &packets);
        }
        Ok(self.unconfirmed_bytes < WINDOW_BYTES)
    }
}
