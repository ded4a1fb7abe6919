//! `shaderprof record` and its layer, seen from outside.

mod harness;
