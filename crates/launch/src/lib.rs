//! What the launcher tells the layer, through environment variables, and what it hears back.
#![forbid(unsafe_code)]

mod locks;
mod ownership;
mod routes;
mod run;
mod settings;
mod status;

pub use ownership::OwnedPath;
pub use routes::{FileId, Route};
pub use run::{Progress, Run};
pub use settings::{LAYER_NAME, NamedCapture, Probing, STATUS_VARIABLE, Selection, Settings, Task, Tracing};
pub use status::{Event, Status};

/// Text from a program, made safe for a terminal: control characters are written as escapes.
pub fn printable(text: &str) -> String {
    let reorders = |character| matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || reorders(character) {
            printable.extend(character.escape_default());
        } else {
            printable.push(character);
        }
    }
    printable
}
