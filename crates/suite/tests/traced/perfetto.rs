//! Runs a Perfetto service and its sessions, on sockets in a case's own folder.

use std::io::{self, PipeWriter};
use std::process::Command;
use std::{env, fs};

use prost::Message;
use shaderprof_suite::Running;
use shaderprof_suite::prelude::*;

use crate::config::TraceConfig;
use crate::traces::Trace;

/// The same program, with the case's sockets in place of the machine's.
pub fn with_own_sockets(program: &Program) -> Program {
    program
        .with_variable("PERFETTO_PRODUCER_SOCK_NAME", program.path("producer.sock"))
        .with_variable("PERFETTO_CONSUMER_SOCK_NAME", program.path("consumer.sock"))
}

fn perfetto(program: &Program, arguments: &[&str]) -> Command {
    let executable = env::var_os("SHADERPROF_TEST_PERFETTO").expect("run these tests with scripts/check-traced");
    let mut command = with_own_sockets(program).tool(executable);
    command.args(arguments);
    command
}

/// The service runs until the result is dropped.
pub fn start_service(program: &Program) -> Running {
    let mut service = Running::start(perfetto(program, &["service"]));
    service.wait_for_text("ready", 1);
    service
}

pub struct Session {
    running: Running,
    input: PipeWriter,
    trace: Trace,
}

impl Session {
    /// Its trace goes into a new folder of this name.
    pub fn start(program: &Program, folder: &str, config: &TraceConfig) -> Self {
        fs::create_dir(program.path(folder)).unwrap();
        fs::write(program.path(folder).join("config"), config.encode_to_vec()).unwrap();
        let mut command = perfetto(program, &["session", "config", Recording::FILE]);
        command.current_dir(program.path(folder));
        let (reader, input) = io::pipe().unwrap();
        let mut running = Running::start_reading(command, reader.into());
        running.wait_for_text("ready", 1);
        Self { running, input, trace: Trace::in_folder(program, folder) }
    }

    pub fn stop(self) -> Trace {
        drop(self.input);
        self.running.finish().succeeded();
        self.trace
    }
}
