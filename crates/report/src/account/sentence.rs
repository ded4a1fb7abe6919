//! A sentence of the headline. It comes in parts, so that the page can make links of its shaders and places.

use std::fmt;

use serde::Serialize;
use shaderprof_base::{ShaderHash, Stage, printable};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Sentence(pub Vec<Part>);

/// Some of a sentence's text, with what that names, if it names anything.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Part {
    pub text: String,
    /// The shader that it names, or in which it names a place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shader: Option<(ShaderHash, Stage)>,
    /// Whether it names a row of the ranking that is not a shader.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_ranked: bool,
    /// The id of the region that it names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<usize>,
    /// The file of the listing, and the number of the line that it names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<(String, u32)>,
}

impl Sentence {
    pub fn new(text: impl Into<String>) -> Self {
        Self::default().text(text)
    }

    pub fn text(self, text: impl Into<String>) -> Self {
        self.part(Part { text: text.into(), ..Part::default() })
    }

    pub fn part(mut self, part: Part) -> Self {
        self.0.push(part);
        self
    }
}

impl fmt::Display for Sentence {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|part| formatter.write_str(&printable(&part.text)))
    }
}
