//! Reads a trace once, and adds its executions up into groups. Every table, the ranking and `diff` are made from these.

use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use shaderprof_base::{DriverTraits, LabelId, Nanoseconds, ObjectId};
use shaderprof_trace::{self as trace, Catalog, Execution, Outcome, Process, TargetId, WorkKind};

use super::activity::Activity;
use super::counts::Counts;
use super::first_uses::{self, FirstUse};
use super::passes::PassRows;
use super::stalls;
use crate::labels::LabelTotals;
use crate::tally::{Tally, sum};

/// Draws that handle fewer vertices, primitives and fragments than this fraction of their pass's pixels did not cause a
/// time that their own timestamps do not show. They get no share of it.
const NEGLIGIBLE_OF_PIXELS: u64 = 8;

/// What the executions of one group have in common. They are added up by id, because a program can name an object at
/// any time, so the rows' names are known only at the end of the trace.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub process: usize,
    pub object: ObjectId,
    pub kind: WorkKind,
    /// Its workgroups, rays or pixels. For a draw, this is [`Counts::magnitudes`].
    pub size: [u32; 3],
    /// Only a pass keeps its label, because it may be named after it.
    pub label: LabelId,
    pub target: TargetId,
    /// For a pass, the program of its first draw.
    pub first_drawn: ObjectId,
}

#[derive(Default)]
pub(crate) struct Group {
    pub key: Key,
    pub all: Tally,
    /// The executions that are not first uses. A pass counts here without the time of its draws.
    pub later: Tally,
    /// The time that no other group has too, first uses included. It is `None` if nothing was timed.
    pub own_ns: Option<Nanoseconds>,
    /// The part of `own_ns` that first uses took beyond the usual.
    pub own_first_use_ns: Nanoseconds,
    pub counts: Counts,
    /// For a pass, the programs of its draws.
    pub drawn: FxHashSet<ObjectId>,
}

/// One execution, with the ledger's decisions about it. A pass has its whole time.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub execution: Execution,
    pub group: usize,
    /// For a draw, the group of its pass.
    pub pass: Option<usize>,
    /// Its index in [`Ledger::first_uses`], if it is one.
    pub first_use: Option<usize>,
}

pub(crate) struct Ledger {
    pub processes: Vec<Process>,
    /// The traits that any of the devices has.
    pub driver: DriverTraits,
    /// The groups, in the order of their first executions.
    pub groups: Vec<Group>,
    pub first_uses: Vec<FirstUse>,
    pub passes: PassRows,
    pub labels: LabelTotals,
    pub activity: Activity,
    /// See [`stalls::is_machine_busy`].
    pub is_machine_busy: bool,
}

impl Ledger {
    pub fn read(path: &Path) -> Result<Self, trace::Error> {
        Self::read_each(path, |_| ())
    }

    /// As [`Self::read`], but `visit` also sees each execution. A pass comes after its draws.
    pub fn read_each(path: &Path, mut visit: impl FnMut(&Entry)) -> Result<Self, trace::Error> {
        let mut reader = Reader::default();
        let processes = trace::read(path, |execution| {
            reader.add(execution);
            reader.entries.drain(..).for_each(|entry| visit(&entry));
        })?;
        for process in 0..processes.len() {
            reader.close_pass(process);
        }
        reader.entries.iter().for_each(visit);
        let Reader { groups, first_uses, labels, activity, pass_groups, .. } = reader;
        let devices = processes.iter().flat_map(|process| process.devices.values());
        let driver = DriverTraits::of_any(devices.map(|origin| origin.driver()));
        let passes = PassRows::of(&groups, &processes, pass_groups);
        let mut ledger =
            Self { processes, driver, groups, first_uses, passes, labels, activity, is_machine_busy: false };
        ledger.is_machine_busy = stalls::is_machine_busy(&ledger);
        first_uses::judge(&mut ledger);
        ledger.add_first_uses();
        stalls::mark(&mut ledger);
        Ok(ledger)
    }

    pub fn catalog(&self, key: &Key) -> &Catalog {
        &self.processes[key.process].catalog
    }

    /// Whether the GPU did work, of any kind, that is in no time.
    pub fn has_untimed_work(&self) -> bool {
        let is_untimed =
            |group: &Group| group.key.kind != WorkKind::Draw && group.all.calls > group.all.durations.count();
        // What is in a submit that was timed as a whole has no time of its own either.
        let has_whole_submits = self.groups.iter().any(|group| group.key.kind == WorkKind::Submit);
        self.processes.iter().any(|process| !process.untimed.is_empty())
            || (!has_whole_submits && self.groups.iter().any(is_untimed))
    }

    /// Puts the first uses, which have been judged, into the totals of their groups, passes and labels.
    fn add_first_uses(&mut self) {
        for group in &mut self.groups {
            group.own_ns = group.later.durations.total();
            if group.key.kind != WorkKind::Pass {
                group.all = group.later.clone();
            }
        }
        // The first use of a pass follows those of its draws.
        let mut of_draws = FxHashMap::<usize, Nanoseconds>::default();
        for first in &self.first_uses {
            let (group, excess_ns) = (&mut self.groups[first.group], first.excess_ns.unwrap_or_default());
            group.own_ns = sum(group.own_ns, first.execution.outcome.nanoseconds());
            group.own_first_use_ns += excess_ns;
            if group.key.kind != WorkKind::Pass {
                group.all.add(&first.execution);
            }
            group.all.mark_first_use(first.whole_ns, excess_ns + of_draws.remove(&first.group).unwrap_or_default());
            self.labels.add_first_use(&first.execution, first.pass.map(|pass| self.groups[pass].key.label), excess_ns);
            if let Some(pass) = first.pass {
                *of_draws.entry(pass).or_default() += excess_ns;
            }
        }
    }
}

/// A pass whose draws are still being read.
struct OpenPass {
    execution: Execution,
    /// Its group, which depends on its first draw, and whether that group is new.
    group: Option<(usize, bool)>,
    draws_ns: Nanoseconds,
    has_new_program: bool,
    /// The draws that have only estimates, which are held back until it is known how much they all drew.
    estimated: Vec<Execution>,
}

#[derive(Default)]
struct Reader {
    groups: Vec<Group>,
    indices: FxHashMap<Key, usize>,
    /// The programs that have run, with their processes.
    has_run: FxHashSet<(usize, ObjectId)>,
    first_uses: Vec<FirstUse>,
    open_passes: FxHashMap<usize, OpenPass>,
    /// For each process, the group of each of its passes in order.
    pass_groups: FxHashMap<usize, Vec<usize>>,
    labels: LabelTotals,
    activity: Activity,
    /// The executions that have got their groups, and have not been passed on yet.
    entries: Vec<Entry>,
}

impl Reader {
    fn add(&mut self, execution: &Execution) {
        if execution.kind == WorkKind::Draw {
            return self.add_draw(execution);
        }
        self.close_pass(execution.process);
        self.labels.add(execution);
        self.activity.add(execution);
        if execution.kind == WorkKind::Pass {
            let (group, draws_ns, has_new_program, estimated) = Default::default();
            let pass = OpenPass { execution: *execution, group, draws_ns, has_new_program, estimated };
            self.open_passes.insert(execution.process, pass);
        } else {
            let Execution { process, object, kind, size, .. } = *execution;
            self.add_to_group(Key { process, object, kind, size, ..Key::default() }, execution, None);
        }
    }

    /// Returns the index of the key's group, and whether that is new.
    fn group_of(&mut self, key: Key) -> (usize, bool) {
        let next = self.groups.len();
        let index = *self.indices.entry(key).or_insert(next);
        if index == next {
            self.groups.push(Group { key, ..Group::default() });
        }
        (index, index == next)
    }

    /// Adds any execution but a pass. Returns whether it is the first of its program.
    fn add_to_group(&mut self, key: Key, execution: &Execution, pass: Option<usize>) -> bool {
        let (index, is_new) = self.group_of(key);
        // The size of a copy or a build is not known, so no other one can show what is usual for it.
        let is_first = is_new && key.kind.runs_shaders() && self.has_run.insert((key.process, key.object));
        let first_use = is_first.then_some(self.first_uses.len());
        self.entries.push(Entry { execution: *execution, group: index, pass, first_use });
        if first_use.is_some() {
            self.first_uses.push(FirstUse::unjudged(*execution, index, pass));
        } else {
            self.groups[index].later.add(execution);
        }
        if key.kind == WorkKind::Draw {
            self.groups[index].counts.merge(Counts::of(execution));
        }
        is_first
    }

    fn pass_group(&mut self, pass: &mut OpenPass, first_drawn: ObjectId) -> (usize, bool) {
        let Execution { process, object, kind, size, label, target, .. } = pass.execution;
        let key = Key { process, object, kind, size, label, target, first_drawn };
        *pass.group.get_or_insert_with(|| self.group_of(key))
    }

    fn add_draw(&mut self, draw: &Execution) {
        let Some(mut pass) = self.open_passes.remove(&draw.process) else {
            self.labels.add(draw);
            self.add_to_group(draw_key(draw), draw, None);
            return;
        };
        if matches!(draw.outcome, Outcome::Estimate(_)) {
            pass.estimated.push(*draw);
        } else {
            self.add_draw_to(&mut pass, draw);
        }
        self.open_passes.insert(draw.process, pass);
    }

    fn add_draw_to(&mut self, pass: &mut OpenPass, draw: &Execution) {
        self.labels.add(draw);
        let (group, _) = self.pass_group(pass, draw.object);
        self.groups[group].drawn.insert(draw.object);
        pass.has_new_program |= self.add_to_group(draw_key(draw), draw, Some(group));
        pass.draws_ns += draw.outcome.nanoseconds().unwrap_or_default();
    }

    fn close_pass(&mut self, process: usize) {
        let Some(mut pass) = self.open_passes.remove(&process) else { return };
        let estimated = std::mem::take(&mut pass.estimated);
        let mut counts = Counts::default();
        for draw in &estimated {
            counts.merge(Counts::of(draw));
        }
        let pixels = u64::from(pass.execution.size[0]) * u64::from(pass.execution.size[1]);
        let are_negligible = counts.sum().is_some_and(|handled| handled < pixels / NEGLIGIBLE_OF_PIXELS);
        for draw in &estimated {
            let outcome = if are_negligible { Outcome::InPass } else { draw.outcome };
            self.add_draw_to(&mut pass, &Execution { outcome, ..*draw });
        }

        let (index, is_new) = self.pass_group(&mut pass, ObjectId::NONE);
        self.pass_groups.entry(process).or_default().push(index);
        self.groups[index].all.add(&pass.execution);
        let is_first = pass.has_new_program || (is_new && self.groups[index].drawn.is_empty());
        let is_measured = matches!(pass.execution.outcome, Outcome::Measured(_));
        let first_use = (is_first && is_measured).then_some(self.first_uses.len());
        self.entries.push(Entry { execution: pass.execution, group: index, pass: None, first_use });
        let Outcome::Measured(whole_ns) = pass.execution.outcome else { return };
        let without_draws = Execution { outcome: Outcome::Measured(whole_ns - pass.draws_ns), ..pass.execution };
        if is_first {
            self.first_uses.push(FirstUse { whole_ns, ..FirstUse::unjudged(without_draws, index, None) });
        } else {
            self.groups[index].later.add(&without_draws);
        }
    }
}

fn draw_key(draw: &Execution) -> Key {
    let Execution { process, object, kind, .. } = *draw;
    Key { process, object, kind, size: Counts::magnitudes(draw.draw_counts), ..Key::default() }
}
