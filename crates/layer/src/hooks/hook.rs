//! How a hook is declared.

use vulkanalia::vk;

use crate::session::Session;

pub type Allocator = *const vk::AllocationCallbacks;

/// A promoted command keeps its signature, so one hook serves all its names.
pub const ALIAS_SUFFIXES: [&str; 3] = ["KHR", "EXT", "AMD"];

/// The runs in which a hook is installed. In any other, the program calls the next layer directly.
#[derive(Clone, Copy)]
pub enum Mode {
    Always,
    Tracing,
    Capturing,
    /// A run that probes or swaps shaders.
    Rewriting,
}

impl Mode {
    pub fn applies_to(self, session: &Session) -> bool {
        match self {
            Self::Always => true,
            Self::Tracing => session.settings.tracing.is_some(),
            Self::Capturing => session.captures(),
            Self::Rewriting => session.settings.rewrites_shaders(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Hook {
    pub command: &'static str,
    pub mode: Mode,
    pub function: unsafe extern "system" fn(),
}

/// Declares hooks and lists them in `HOOKS`. A hook's body is one unsafe block, and the compiler
/// checks its signature against the command's type in the bindings.
macro_rules! hooks {
    ($(
        #[$mode:ident $command:ident $pfn:ident]
        fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block
    )*) => {
        $(unsafe extern "system" fn $name($($argument: $type),*) $(-> $result)? {
            // SAFETY: the hooks' contract holds.
            unsafe { $body }
        })*

        pub const HOOKS: &[$crate::hooks::hook::Hook] = {
            // An area declares the type of a command that the bindings lack.
            use vulkanalia::vk::*;
            &[$($crate::hooks::hook::Hook {
                command: stringify!($command),
                mode: $crate::hooks::hook::Mode::$mode,
                // SAFETY: the loader gives a command its own type back before it calls it.
                function: unsafe { std::mem::transmute::<$pfn, unsafe extern "system" fn()>($name) },
            }),*]
        };
    };
}
