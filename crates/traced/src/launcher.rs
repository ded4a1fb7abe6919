//! The launcher's side: starts the feeder, passes on what it says, and never waits for it without a limit.

use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{ChildStdin, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Duration;

use shaderprof_os::services::shield_from_terminal;

use crate::own_command;
use crate::protocol::{Message, Notice, STARTER_FLAG};

/// How long the feeder may be silent while we wait for it. Its own waits for the service are shorter.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

enum Event {
    Said(Message),
    FeederEnded,
    TraceIsComplete,
}

/// A running feeder. Dropping it says that the trace is complete, and waits until the service has all of that.
pub struct Feeder<'scope> {
    events: Sender<Event>,
    relay: Option<ScopedJoinHandle<'scope, ()>>,
}

impl<'scope> Feeder<'scope> {
    /// Feeds the file that next appears at `trace`, and not one that is there now. This returns once the program may
    /// start, and must come before the process adopts orphans. A failure is only a notice to `tell`.
    pub fn start(scope: &'scope Scope<'scope, '_>, trace: &Path, tell: impl Fn(Notice) + Send + 'scope) -> Self {
        let (sender, events) = mpsc::channel();
        let relay = match spawn(trace, sender.clone()) {
            Ok(input) => {
                let mut relay = Relay { events, input: Some(input), tell };
                relay.until_ready().then(|| scope.spawn(move || relay.until_done()))
            }
            Err(error) => {
                tell(Notice::Failed(format!("a second shaderprof cannot be started: {error}")));
                None
            }
        };
        Self { events: sender, relay }
    }
}

impl Drop for Feeder<'_> {
    fn drop(&mut self) {
        // The relay has ended already if the feeder has.
        let _ = self.events.send(Event::TraceIsComplete);
        let _ = self.relay.take().map(ScopedJoinHandle::join);
    }
}

/// Gives the feeder's standard input. What it says goes to `events`.
fn spawn(trace: &Path, events: Sender<Event>) -> io::Result<ChildStdin> {
    let mut command = own_command(STARTER_FLAG, trace)?;
    // After Ctrl-C, the feeder still has the end of the trace to send.
    shield_from_terminal(&mut command).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut starter = command.spawn()?;
    let (input, output) = starter.stdin.take().zip(starter.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    // This fails if SIGCHLD is ignored, but only once the starter has ended.
    let _ = starter.wait();
    thread::Builder::new().spawn(move || {
        let messages = BufReader::new(output).lines().map_while(|line| serde_json::from_str(&line.ok()?).ok());
        let _ = messages.map(Event::Said).chain([Event::FeederEnded]).try_for_each(|event| events.send(event));
    })?;
    Ok(input)
}

struct Relay<Tell> {
    events: Receiver<Event>,
    /// It is closed once the trace is complete.
    input: Option<ChildStdin>,
    tell: Tell,
}

impl<Tell: Fn(Notice)> Relay<Tell> {
    /// Returns whether the feeder has got ready.
    fn until_ready(&mut self) -> bool {
        while let Some(message) = self.next(true) {
            if matches!(message, Message::Ready) {
                return true;
            }
        }
        false
    }

    fn until_done(&mut self) {
        while self.next(false).is_some_and(|message| !matches!(message, Message::Done)) {}
    }

    /// The feeder's next message, or `None` if it has failed. A notice or a failure has then been passed on.
    fn next(&mut self, is_awaited: bool) -> Option<Message> {
        let reason = loop {
            let limit = if is_awaited || self.input.is_none() { LONGEST_SILENCE } else { Duration::MAX };
            match self.events.recv_timeout(limit) {
                Ok(Event::TraceIsComplete) => self.input = None,
                Ok(Event::Said(message)) => {
                    if let Message::Notice(notice) = &message {
                        (self.tell)(notice.clone());
                    }
                    return Some(message);
                }
                Ok(Event::FeederEnded) => break "the process that feeds it has died",
                Err(_) => break "the process that feeds it is stuck",
            }
        };
        (self.tell)(Notice::Failed(reason.into()));
        None
    }
}
