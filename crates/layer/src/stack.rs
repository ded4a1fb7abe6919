//! Stacks of our own. A program may call Vulkan on a thread or a fiber that has very little stack left.
//!
//! A hook uses at most 16 KiB of its caller's stack. Whatever needs more runs on one of these, on the same thread,
//! because the loader holds locks during some hooks that another thread would wait for. The program's own calls go
//! down on the program's stack.

use corosensei::stack::DefaultStack;
use parking_lot::Mutex;

/// What a main thread usually has. A driver compiles the shaders with probes on it. Only touched pages take memory.
const STACK_BYTES: usize = 8 << 20;

/// Nobody waits for this lock: a thread that finds it taken makes a stack of its own.
static SPARE: Mutex<Vec<DefaultStack>> = Mutex::new(Vec::new());

/// Runs `work` on a large stack, or on the caller's if there is no address space left for one.
pub fn on_own_stack<T>(work: impl FnOnce() -> T) -> T {
    let spare = SPARE.try_lock().and_then(|mut spare| spare.pop());
    let Some(mut stack) = spare.or_else(|| DefaultStack::new(STACK_BYTES).ok()) else { return in_place(work) };
    let result = corosensei::on_stack(&mut stack, work);
    if let Some(mut spare) = SPARE.try_lock() {
        spare.push(stack);
    }
    result
}

/// If `work` were inlined here, its large frame would become part of every caller's.
#[cold]
#[inline(never)]
fn in_place<T>(work: impl FnOnce() -> T) -> T {
    work()
}
