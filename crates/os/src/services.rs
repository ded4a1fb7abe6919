//! Starts a process that is no child of ours, and reaches another program's service through its socket.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

/// Makes the command's process lead a group of its own, so that Ctrl-C at the terminal does not reach it.
pub fn shield_from_terminal(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// Where Perfetto's SDK looks for the service, unless it is told otherwise.
pub fn default_perfetto_socket() -> &'static str {
    if Path::new("/run/perfetto/.").exists() { "/run/perfetto/traced-producer.sock" } else { "/tmp/perfetto-producer" }
}

/// A connection on which nothing is said. It only shows whether the service is still there.
pub struct IdleConnection(UnixStream);

impl IdleConnection {
    /// `socket` is a path, or `@` and an abstract name.
    pub fn open(socket: &str) -> io::Result<Self> {
        let address =
            socket.strip_prefix('@').map_or_else(|| SocketAddr::from_pathname(socket), SocketAddr::from_abstract_name);
        UnixStream::connect_addr(&address?).map(Self)
    }

    /// Returns once the service has closed the connection.
    pub fn wait_for_close(self) {
        // An error also means that the connection has ended.
        let _ = io::copy(&mut &self.0, &mut io::sink());
    }
}
