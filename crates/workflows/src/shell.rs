//! Writes words as they would be typed in a POSIX shell, for the commands that we suggest.

use std::path::Path;

/// Makes one word of any text.
pub fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// Quotes a word only if the shell would otherwise change it.
pub fn typed_word(word: &str) -> String {
    let is_plain = word.chars().all(|character| character.is_alphanumeric() || "/._-+,".contains(character));
    if is_plain && !word.is_empty() { word.into() } else { quoted(word) }
}

/// A path as it would be typed in a command, where it must not look like a flag.
pub fn typed_path(path: &Path) -> String {
    let path = path.to_string_lossy();
    format!("{}{}", if path.starts_with('-') { "./" } else { "" }, typed_word(&path))
}
