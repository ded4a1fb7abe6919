//! Reads, analyses and rewrites SPIR-V modules.
