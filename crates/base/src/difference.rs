//! How one set of outputs differs from another. These fields are in the JSON of `replay` and `compare`.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The binding or address through which a shader reaches some bytes. JSON holds it as the text that `Display` gives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub enum OutputPlace {
    /// A binding, written `SET.BINDING`, or one element of an array, written `SET.BINDING[ELEMENT]`.
    Binding { set: u32, binding: u32, element: Option<u32> },
    /// A buffer at this device address in the program.
    Address(u64),
    /// Bytes that neither a binding nor an address reaches, described in words.
    Other(String),
}

impl OutputPlace {
    /// The place as a sentence would name it. There, `0.1` would read as a fraction.
    pub fn in_words(&self) -> String {
        match self {
            Self::Binding { set, binding, element: None } => format!("set {set}, binding {binding}"),
            Self::Binding { set, binding, element: Some(element) } => {
                format!("set {set}, binding {binding}, element {element}")
            }
            other => other.to_string(),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        if let Some(digits) = text.strip_prefix("address 0x") {
            return u64::from_str_radix(digits, 16).ok().map(Self::Address);
        }
        let (set, rest) = text.split_once('.')?;
        let (binding, element) = match rest.split_once('[') {
            Some((binding, element)) => (binding, Some(element.strip_suffix(']')?.parse().ok()?)),
            None => (rest, None),
        };
        Some(Self::Binding { set: set.parse().ok()?, binding: binding.parse().ok()?, element })
    }
}

impl fmt::Display for OutputPlace {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Binding { set, binding, element: None } => write!(formatter, "{set}.{binding}"),
            Self::Binding { set, binding, element: Some(element) } => write!(formatter, "{set}.{binding}[{element}]"),
            Self::Address(address) => write!(formatter, "address {address:#x}"),
            Self::Other(words) => formatter.write_str(words),
        }
    }
}

impl From<OutputPlace> for String {
    fn from(place: OutputPlace) -> Self {
        place.to_string()
    }
}

impl From<String> for OutputPlace {
    fn from(text: String) -> Self {
        Self::parse(&text).unwrap_or(Self::Other(text))
    }
}

/// How a replay's outputs differ from the program's, byte by byte.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    /// Where the first differing byte is. An array's element is given in the next field, and not here.
    pub binding: OutputPlace,
    /// In an array of descriptors, the element that `first_offset` counts from.
    pub element: Option<u32>,
    pub first_offset: u64,
    /// How many bytes differ.
    pub bytes: u64,
    /// The largest difference of any word, read as a float. The data's type is not known, so the next field gives the
    /// same for words that are read as integers.
    pub largest_f32: f64,
    pub largest_u32: u32,
}

/// How the outputs of a shader's variant differ from the captured shader's, number by number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mismatch {
    /// How many numbers differ in their bits.
    pub count: u64,
    /// How many of those the tolerance does not allow. If there are any, `first` and `largest` are among them.
    pub beyond_tolerance: u64,
    /// Whether the mismatch showed only once the outputs were overwritten before the run. The variant then fails to
    /// write something that the captured shader writes.
    pub unwritten: bool,
    pub first: Element,
    pub largest: Element,
}

/// One number that differs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Element {
    pub binding: OutputPlace,
    /// Its offset in bytes, from the start of what the descriptor covers.
    pub offset: u64,
    /// The name of its type. If that is not known, the values are compared as 32-bit words.
    #[serde(rename = "type")]
    pub scalar: Option<String>,
    /// Whether it is a real number, so that a tolerance applies to it.
    pub is_float: bool,
    /// The values are text, because JSON has neither NaN nor 64-bit integers.
    pub old: String,
    pub new: String,
    /// How far apart the values are. This is infinite, which is null in JSON, if either value is not finite.
    pub distance: f64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_has_a_short_form_for_json_and_a_long_one_for_sentences() {
        for (place, json, words) in [
            (OutputPlace::Binding { set: 0, binding: 1, element: None }, "0.1", "set 0, binding 1"),
            (OutputPlace::Binding { set: 2, binding: 3, element: Some(4) }, "2.3[4]", "set 2, binding 3, element 4"),
            (OutputPlace::Address(0xab00), "address 0xab00", "address 0xab00"),
            (OutputPlace::Other("buffer-7".into()), "buffer-7", "buffer-7"),
        ] {
            assert_eq!(serde_json::json!(place), json);
            assert_eq!(serde_json::from_value::<OutputPlace>(json.into()).unwrap(), place);
            assert_eq!(place.in_words(), words);
        }
    }
}
