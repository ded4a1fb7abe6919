//! The feeder's process. One thread writes all packets, so that each session gets them in order.

mod presence;
mod producer;
mod session;

use std::collections::HashSet;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use perfetto_sdk::data_source::StopGuard;
use shaderprof_base::{Nanoseconds, now_ns};
use shaderprof_os::files::FileId;
use shaderprof_trace::{Ending, Feed};

use crate::protocol::{Message, Notice};
use producer::{Instance, Producer};
use session::{Session, Standing};

/// How often the trace is looked at. The layer appends to it every 80 ms.
const INTERVAL: Duration = Duration::from_millis(20);
/// How long the program's start waits for a session. A service does not say that it has none for us.
const WAIT_FOR_SESSION: Duration = Duration::from_secs(2);

enum Event {
    SetUp {
        instance: Instance,
        wants_us: bool,
    },
    Started(Instance, Nanoseconds),
    Stopping(Instance, StopGuard),
    /// The service has taken a session's packets, so more can be sent.
    Confirmed,
    Absent(Notice),
    TraceIsComplete,
}

struct Feeding<'a> {
    producer: Producer,
    events: Sender<Event>,
    path: &'a Path,
    /// An earlier run's trace. The launcher moves it away, and puts it back if this run records nothing.
    earlier: Option<FileId>,
    trace: Option<File>,
    run: u64,
    /// The instances whose configuration has our category.
    wanting_us: HashSet<Instance>,
    sessions: Vec<Session>,
    delivered: usize,
    is_ready: bool,
    is_complete: bool,
    is_watching_service: bool,
    /// The user has been told of a trouble, and hears of no other until a session starts.
    is_in_trouble: bool,
}

/// Feeds the trace that appears at `path`, until standard input ends and the sessions have all of it.
pub fn run(path: &Path) -> io::Result<()> {
    let (sender, events) = mpsc::channel();
    let mut feeding = Feeding::start(path, sender.clone())?;
    thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        let _ = sender.send(Event::TraceIsComplete);
    });

    let started = Instant::now();
    while !(feeding.is_complete && feeding.sessions.is_empty()) {
        let first = events.recv_timeout(INTERVAL).ok();
        // The sessions that are already running start together, so a pause shows that all of them have.
        let is_quiet = first.is_none();
        for event in first.into_iter().chain(events.try_iter()) {
            feeding.handle(event);
        }
        if !feeding.is_ready && is_quiet {
            feeding.get_ready(started.elapsed());
        }
        feeding.advance_sessions();
        if feeding.is_complete {
            say(&Message::Busy);
        }
    }
    if feeding.delivered > 0 {
        feeding.tell(Notice::Delivered(feeding.delivered));
    }
    say(&Message::Done);
    Ok(())
}

fn say(message: &Message) {
    if let Ok(line) = serde_json::to_string(message) {
        // If the launcher was killed, the sessions should still get the rest of the trace.
        let _ = writeln!(io::stdout(), "{line}");
    }
}

impl<'a> Feeding<'a> {
    fn start(path: &'a Path, events: Sender<Event>) -> io::Result<Self> {
        presence::watch(events.clone());
        Ok(Self {
            producer: Producer::start(events.clone())?,
            events,
            path,
            earlier: FileId::of(path),
            trace: None,
            run: RandomState::new().hash_one(now_ns()),
            wanting_us: HashSet::new(),
            sessions: Vec::new(),
            delivered: 0,
            is_ready: false,
            is_complete: false,
            is_watching_service: true,
            is_in_trouble: false,
        })
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::SetUp { instance, wants_us: true } => drop(self.wanting_us.insert(instance)),
            Event::SetUp { instance, wants_us: false } => drop(self.wanting_us.remove(&instance)),
            Event::Started(instance, at) if self.wanting_us.contains(&instance) => self.join(instance, at),
            Event::Stopping(instance, guard) => {
                if let Some(session) = self.sessions.iter_mut().find(|session| session.instance == instance) {
                    session.begin_stopping(guard);
                }
            }
            Event::Absent(notice) => {
                self.sessions.clear();
                self.is_watching_service = false;
                self.tell(notice);
            }
            Event::TraceIsComplete => self.is_complete = true,
            Event::Started(..) | Event::Confirmed => {}
        }
    }

    fn join(&mut self, instance: Instance, at: Nanoseconds) {
        let session_start = if self.is_ready { at } else { Nanoseconds(0) };
        self.sessions.push(Session::new(instance, Feed::new(self.run, session_start)));
        self.is_in_trouble = false;
        if self.is_ready {
            self.tell(Notice::SessionStarted);
        }
        if !std::mem::replace(&mut self.is_watching_service, true) {
            presence::watch(self.events.clone());
        }
    }

    /// Lets the program start, unless a session may still come.
    fn get_ready(&mut self, waited: Duration) {
        if self.sessions.is_empty() && waited > WAIT_FOR_SESSION {
            self.tell(Notice::NoSession);
        }
        self.is_ready = self.is_in_trouble || !self.sessions.is_empty();
        if self.is_ready {
            say(&Message::Ready);
        }
    }

    fn advance_sessions(&mut self) {
        // Opening a pipe would wait for its other end.
        if self.trace.is_none() && self.path.is_file() {
            self.trace = File::open(self.path).ok().filter(|file| FileId::of_open(file) != self.earlier);
        }
        let mut sessions = std::mem::take(&mut self.sessions);
        sessions.retain_mut(|session| self.advance(session));
        self.sessions = sessions;
    }

    /// Returns whether the session goes on.
    fn advance(&mut self, session: &mut Session) -> bool {
        match session.advance(&self.producer, self.trace.as_ref(), self.is_complete) {
            Ok(Standing::Open) => return true,
            Ok(Standing::Unanswered) => {
                self.tell(Notice::ServiceHangs);
                return !self.is_complete && !session.is_stopping();
            }
            Ok(Standing::Over(Some(Ending::RecordingEnded))) => self.delivered += 1,
            Ok(Standing::Over(Some(Ending::SessionEnded))) => self.tell(Notice::SessionEnded),
            Ok(Standing::Over(None)) if self.is_complete => {}
            Ok(Standing::Over(None)) => self.tell(Notice::SessionMissedProgram),
            Err(error) => self.tell(Notice::Failed(format!("{} cannot be read: {error}", self.path.display()))),
        }
        false
    }

    fn tell(&mut self, notice: Notice) {
        if !(notice.is_trouble() && std::mem::replace(&mut self.is_in_trouble, true)) {
            say(&Message::Notice(notice));
        }
    }
}
