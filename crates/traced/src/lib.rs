//! Feeds a trace to a running Perfetto service while the layer writes it.
//!
//! Perfetto's SDK logs to standard error, can block on a service, and aborts on some of its faults. So it runs in a
//! process of its own, the feeder, which the launcher starts as a [`Feeder`]. The feeder only reads the trace's file, and
//! nothing that becomes of it reaches the program.
#![forbid(unsafe_code)]

#[cfg(any(feature = "sdk", test))]
mod config;
#[cfg(feature = "sdk")]
mod feeding;
mod launcher;
mod protocol;

use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, io};

pub use launcher::Feeder;
pub use protocol::Notice;
use protocol::{FEEDER_FLAG, STARTER_FLAG};

/// Whether this build has the SDK. Without it, a [`Feeder`] cannot work.
pub const HAS_SDK: bool = cfg!(feature = "sdk");

/// If this process was started for a [`Feeder`], does that work and gives the status to exit with.
pub fn serve_if_feeder() -> Option<io::Result<ExitCode>> {
    let mut arguments = env::args_os().skip(1);
    let (flag, trace) = (arguments.next()?, arguments.next()?);
    let served = match flag.to_str()? {
        // The launcher reaps all its children, and takes any that is left for the program's. So this child starts the
        // feeder and ends, which leaves that an orphan with the same pipes.
        STARTER_FLAG => own_command(FEEDER_FLAG, Path::new(&trace)).and_then(|mut feeder| feeder.spawn()).map(drop),
        #[cfg(feature = "sdk")]
        FEEDER_FLAG => feeding::run(Path::new(&trace)),
        _ => return None,
    };
    Some(served.map(|()| ExitCode::SUCCESS))
}

fn own_command(flag: &str, trace: &Path) -> io::Result<Command> {
    let mut command = shaderprof_os::children::own_executable("shaderprof")?;
    command.arg(flag).arg(trace);
    Ok(command)
}
