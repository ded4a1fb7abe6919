//! Makes readable text from a module, for when there is no source.

use std::collections::{BTreeMap, HashMap, HashSet};

use shaderprof_spirv::tools;
use shaderprof_spirv::{Id, Specialized, Structure};

use super::sources::line_directive;

/// A text that was made from a module, and which of its lines each instruction is on.
pub(super) struct Text {
    pub lines: Vec<String>,
    /// Maps an instruction's position in the code to the number of its line, counted from 1. Code that the
    /// specialization kills has none.
    pub by_position: BTreeMap<usize, u32>,
}

/// The position of each instruction that is left under the specialization.
fn live_positions(structure: &Structure, specialized: &Specialized) -> impl Iterator<Item = usize> {
    let positions = structure.code().enumerate().filter_map(|(position, kept)| kept.map(|_| position));
    positions.filter(|&position| structure.block_of(position).is_none_or(|block| !specialized.is_killed[block]))
}

/// Disassembles the functions, one instruction to a line. If `spirv-dis` cannot do it, the text is rougher and comes
/// with a note.
pub(super) fn disassembly(structure: &Structure, specialized: &Specialized) -> (Text, Option<String>) {
    let (mut lines, note) = match tools::disassemble(&structure.bare_module(false).to_bytes()) {
        Ok(text) => (text.lines().filter(|line| !line.trim().is_empty()).map(String::from).collect(), None),
        Err(error) => (structure.rough_disassembly(), Some(error.note("The disassembly is only a rough one"))),
    };
    let by_position: BTreeMap<usize, u32> = live_positions(structure, specialized).zip(1..).collect();
    let positions: Vec<usize> =
        structure.code().enumerate().filter_map(|(position, kept)| kept.map(|_| position)).collect();
    let of_code = lines.split_off(lines.len().saturating_sub(positions.len())).into_iter().zip(positions);
    let lines = of_code.filter(|(_, position)| by_position.contains_key(position)).map(|(line, _)| line).collect();
    (Text { lines, by_position }, note)
}

/// Decompiles the module with SPIRV-Cross. The error is a note for the report.
pub(super) fn glsl(structure: &Structure, specialized: &Specialized) -> Result<Text, String> {
    let glsl = tools::decompile(&specialized.module).map_err(|error| error.note("The shader is not shown as GLSL"))?;
    let heads = structure.loop_heads();
    let in_heads = structure.steps().filter(|step| heads[step.block].is_some()).map(|step| step.position).collect();
    let directed = follow_directives(&glsl, &in_heads);
    let live: Vec<usize> = live_positions(structure, specialized).collect();
    Ok(Text { by_position: follow_values(structure, &directed, &live, &in_heads), lines: directed.lines })
}

fn starts_loop(line: &str) -> bool {
    line == "do" || line.starts_with("for (") || line.starts_with("while (")
}

/// Whether a line is a statement that does some work. Declarations do none, nor do the copies that stand for phis.
fn does_work(line: &str) -> bool {
    let Some(statement) = line.strip_suffix(';') else { return line != "{" && !line.starts_with("SPIRV_CROSS_") };
    let is_plain = |character: char| character.is_ascii_alphanumeric() || " _=.".contains(character);
    let is_copy = statement.contains('_') && statement.chars().all(is_plain);
    let is_declaration = statement.contains(" _") && !statement.contains(['=', '(']);
    statement.starts_with("return") || !(is_copy || is_declaration)
}

/// Takes the `#line` directives out of decompiled GLSL. Each has the position of an instruction in place of a line
/// number. That gets the next statement's line, or the next loop's if it is `in_heads`.
fn follow_directives(glsl: &str, in_heads: &HashSet<usize>) -> Text {
    let mut text = Text { lines: Vec::new(), by_position: BTreeMap::new() };
    let (mut for_statement, mut for_loop, mut last_statement) = (Vec::new(), Vec::new(), 1);
    for line in glsl.lines() {
        if let Some((position, _)) = line_directive(line) {
            let waiting = if in_heads.contains(&(position as usize)) { &mut for_loop } else { &mut for_statement };
            waiting.push(position as usize);
            continue;
        }
        text.lines.push(line.into());
        if !matches!(line.trim(), "" | "{" | "}" | "else") {
            last_statement = text.lines.len() as u32;
        }
        for (waiting, is_due) in
            [(&mut for_statement, does_work(line.trim())), (&mut for_loop, starts_loop(line.trim()))]
        {
            for position in waiting.drain(..if is_due { waiting.len() } else { 0 }) {
                text.by_position.entry(position).or_insert(last_statement);
            }
        }
    }
    text
}

/// The lines that assign each value. SPIRV-Cross names a value by its id.
fn assignments(lines: &[String]) -> HashMap<Id, Vec<u32>> {
    let mut assignments = HashMap::<Id, Vec<u32>>::new();
    for (line, number) in lines.iter().zip(1..) {
        let target = line.split_once(" = ").and_then(|(left, _)| left.rsplit(' ').next()?.strip_prefix('_'));
        if let Some(id) = target.and_then(|target| target.split('[').next()?.parse().ok()) {
            assignments.entry(id).or_default().push(number);
        }
    }
    assignments
}

/// Finds the line of each of the `live` positions. SPIRV-Cross writes a value that is used once into the statement that
/// uses it, which can be long after its directive. Such a value is therefore followed to its user.
fn follow_values(
    structure: &Structure,
    directed: &Text,
    live: &[usize],
    in_heads: &HashSet<usize>,
) -> BTreeMap<usize, u32> {
    let (values, assignments, mut found) = (structure.values(), assignments(&directed.lines), BTreeMap::new());
    for &position in live.iter().rev() {
        let mut later = directed.by_position.range(position..).chain(directed.by_position.iter().next_back());
        let Some((_, &near)) = later.next() else { break };
        let assigned = |id: &Id| assignments.get(id)?.iter().copied().min_by_key(|line| line.abs_diff(near));
        let of_user = |user: &usize| {
            let phi = values.get(user).filter(|value| value.is_phi);
            phi.and_then(|phi| assigned(&phi.id)).or_else(|| found.get(user).copied())
        };
        let value = values.get(&position).filter(|_| !in_heads.contains(&position));
        let line = value.and_then(|value| assigned(&value.id).or_else(|| value.users.iter().find_map(of_user)));
        found.insert(position, line.unwrap_or(near));
    }
    found
}
