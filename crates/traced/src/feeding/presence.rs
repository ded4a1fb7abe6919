//! Finds out whether a service is there. The SDK does not say; it only keeps trying.

use std::sync::mpsc::Sender;
use std::{env, thread};

use shaderprof_os::services::{IdleConnection, default_perfetto_socket};

use super::Event;
use crate::Notice;

/// The socket that the SDK will choose.
fn producer_socket() -> String {
    env::var_os("PERFETTO_PRODUCER_SOCK_NAME")
        .map_or_else(|| default_perfetto_socket().into(), |name| name.to_string_lossy().into())
}

/// Whether the name is one of TCP or vsock, which ends in a port.
fn is_remote(socket: &str) -> bool {
    !socket.starts_with('@') && socket.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u32>().is_ok())
}

/// Sends one [`Event::Absent`], as soon as there is no service. A remote one is not watched, and so seems to hang.
pub fn watch(events: Sender<Event>) {
    let socket = producer_socket();
    if is_remote(&socket) {
        return;
    }
    thread::spawn(move || {
        let notice = match IdleConnection::open(&socket) {
            Ok(connection) => {
                connection.wait_for_close();
                Notice::ServiceLeft
            }
            Err(error) => Notice::NoService { socket, reason: error.to_string() },
        };
        let _ = events.send(Event::Absent(notice));
    });
}
