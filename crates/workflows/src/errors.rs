//! Errors that keep their parts apart, so that a workflow can retell the cause in a sentence of its own.
//!
//! They travel inside `anyhow::Error`, and are found again by downcasting.

use std::path::{Path, PathBuf};

use anyhow::Result;

/// An error that concerns one file.
#[derive(Debug, thiserror::Error)]
// Only the inner error's top message is shown, because our errors already include their causes.
#[error("{}: {error}", path.display())]
pub struct FileError {
    path: PathBuf,
    pub error: anyhow::Error,
}

pub trait InFile<T> {
    /// Puts the file's name before the error.
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<anyhow::Error>> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|error| FileError { path: path.to_owned(), error: error.into() }.into())
    }
}

/// An error whose advice suits only the user who gave the file to a command.
#[derive(Debug, thiserror::Error)]
#[error("{cause}; {advice}")]
pub struct Advised {
    pub cause: String,
    pub advice: String,
}

impl Advised {
    pub fn new(cause: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { cause: cause.into(), advice: advice.into() }
    }
}
