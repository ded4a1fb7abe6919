//! Checks in AMD's assembly that a planted kernel's work stays between the readings of the clock that time it.

use std::path::Path;

use shaderprof_base::{SpecConstant, Stage};
use shaderprof_capture::{Origin, Shader, ShaderCode};
use shaderprof_replay::Adapter;
use shaderprof_spirv::{ClockScope, ProbeClock, Probes};

use crate::{ON_AMD, compile};

/// The instructions that read either clock, before RDNA 3 and from it on.
const READINGS: [&str; 3] = ["s_memrealtime", "s_getreg_b32", "s_sendmsg_rtn_b64"];
/// The multiplier of `STEP`, which only the parts' loops use.
const MULTIPLIER: &str = "0x19660d";

pub fn check(adapter: &Adapter, kernel: &Path) {
    // With rising values, the rectangle of workgroups that do the second part is not empty.
    let specialization = (0..7).map(|id| SpecConstant { id, value: id.to_le_bytes().into() }).collect();
    let module = std::fs::read(kernel).unwrap().into();
    let shader = Shader { module, specialization, entry_point: "main".into(), ..Shader::default() };
    let code = ShaderCode::alone(Stage::Compute, shader, Origin::default());
    for scope in [ClockScope::Device, ClockScope::Subgroup] {
        let probes = Probes { zones: true, slots: 1, clock: Some(ProbeClock { scope, ..ON_AMD }), ..Probes::default() };
        let assembly = compile(adapter, &code, &probes, true).assembly.unwrap();
        // Each reading is a bar, and each stretch of work a letter.
        let mut order = String::new();
        // The compiler may load the multiplier into a register long before the loops, which is no work.
        let mut holder = None;
        for line in assembly.lines() {
            let words: Vec<_> = line.split([' ', '\t', ',']).filter(|word| !word.is_empty()).collect();
            let is_work = match words[..] {
                ["s_mov_b32", register, MULTIPLIER, ..] => {
                    holder = Some(register);
                    false
                }
                [name, ..] if name.starts_with("v_mul_lo_u32") || name.starts_with("v_mad_") => {
                    words.iter().any(|&word| word == MULTIPLIER || Some(word) == holder)
                }
                _ => line.contains("v_sqrt_f32"),
            };
            if READINGS.iter().any(|reading| line.contains(reading)) {
                order.push('|');
            } else if is_work && !order.ends_with('w') {
                order.push('w');
            }
        }
        // The first and the last reading time the whole shader. A compiler may unroll the two rounds of one kernel.
        let is_right = [3, 5].into_iter().any(|zones| order == format!("|{}|", "|w|".repeat(zones)));
        assert!(is_right, "{} has readings and work in the order {order}:\n{assembly}", kernel.display());
    }
    println!("{}: each part's work lies between its two readings", kernel.display());
}
