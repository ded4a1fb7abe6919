//! The tool that tells a window which shaders its frames use, so that it can end once the work has repeated.

use std::sync::Arc;

use crate::recording::{Encoder, RecordingObserver, Tool, Work};
use crate::tracking::Program;

pub struct Repetition;

impl Tool for Repetition {
    fn begin_recording(&self, encoder: &mut Encoder) -> Option<Box<dyn RecordingObserver>> {
        encoder.device.session.frames.awaits_repeat().then(|| Box::new(Self) as _)
    }
}

impl RecordingObserver for Repetition {
    fn before_work(&mut self, encoder: &mut Encoder, _: &Work, program: Option<&Arc<Program>>) {
        // A pipeline would not do in place of its shaders, since a loop may make it anew each time.
        for stage in program.into_iter().flat_map(|program| &program.stages) {
            encoder.device.session.frames.note_shader(stage.hash);
        }
    }
}
