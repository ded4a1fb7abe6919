//! The tool that measures heatmaps and zones in the running program.
//!
//! The program's own pipelines and shader objects are made as it asked, so its caches and binaries never hold a probe.
//! Probes go into a twin, which is made once one of the object's shaders is selected, and is then bound in the object's
//! place. Probes add to mapped memory for the whole run, and the collector's thread copies that to the trace now and then.

mod arena;
mod budget;
mod calibration;
mod device_request;
mod maps;
mod observers;
mod plan;
mod resources;
mod results;
mod selection;
mod shader;
mod tool;
mod turns;
mod twins;
mod uses;

pub use device_request::DeviceRequest;
pub use tool::Probing;
