//! Our connection to the service, through Perfetto's SDK.
//!
//! This registers the data source `track_event` itself, and does not use the SDK's track events. Those drop packets
//! when the shared memory is full, and cannot delay a session's end until the last work has been sent.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;

use perfetto_sdk::data_source::{DataSource, DataSourceArgsBuilder, DataSourceBufferExhaustedPolicy, TraceContext};
use perfetto_sdk::producer::{self, Backends, ProducerInitArgsBuilder};
use shaderprof_base::now_ns;

use super::Event;
use crate::config::wants_our_category;

/// The memory that we ask to share with the service. A session's configuration can give us less.
const SHARED_MEMORY_KB: u32 = 4096;

/// The SDK's number for a session that has started our data source. It is used again once that has stopped.
pub type Instance = u32;

pub struct Producer {
    source: DataSource<'static>,
    events: Sender<Event>,
}

impl Producer {
    /// The SDK connects in the background, and again whenever a service appears. It reports sessions to `events`.
    pub fn start(events: Sender<Event>) -> io::Result<Self> {
        let arguments = ProducerInitArgsBuilder::new().backends(Backends::SYSTEM).shmem_size_hint_kb(SHARED_MEMORY_KB);
        producer::Producer::init(arguments.build());
        let (setups, starts, stops) = (events.clone(), events.clone(), events.clone());
        // Sending fails only while the process ends.
        let arguments = DataSourceArgsBuilder::new()
            .buffer_exhausted_policy(DataSourceBufferExhaustedPolicy::StallAndDrop)
            .will_notify_on_stop(true)
            .on_setup(move |instance, config, _| {
                let _ = setups.send(Event::SetUp { instance, wants_us: wants_our_category(config) });
            })
            .on_start(move |instance, _| drop(starts.send(Event::Started(instance, now_ns()))))
            .on_stop(move |instance, stop| drop(stops.send(Event::Stopping(instance, stop.postpone()))));
        let mut source = DataSource::new();
        source.register("track_event", arguments.build()).map_err(io::Error::other)?;
        Ok(Self { source, events })
    }

    /// Writes encoded `TracePacket`s for one session.
    pub fn write(&self, instance: Instance, packets: &[Vec<u8>]) {
        self.with_session(instance, |context| {
            for bytes in packets {
                context.add_packet(|packet| packet.msg.append_bytes(bytes));
            }
        });
    }

    /// Asks the service to take what has been written. The flag is set once it has, which may be never.
    pub fn flush(&self, instance: Instance) -> Arc<AtomicBool> {
        let is_confirmed = Arc::new(AtomicBool::new(false));
        self.with_session(instance, |context| {
            let (is_confirmed, events) = (is_confirmed.clone(), self.events.clone());
            context.flush(move || {
                is_confirmed.store(true, Relaxed);
                let _ = events.send(Event::Confirmed);
            });
        });
        is_confirmed
    }

    fn with_session(&self, instance: Instance, mut action: impl FnMut(&mut TraceContext)) {
        self.source.trace(|context| {
            if context.instance_index() == instance {
                action(context);
            }
        });
    }
}
