"""Writes the layer's table of commands and extensions."""

import sys
from collections.abc import Iterable

from rust import HEADER, wrapped
from vulkan_object.vulkan_object import Command, Param, VulkanObject

SCALARS = {
    "uint32_t": "u32",
    "int32_t": "i32",
    "uint64_t": "u64",
    "VkBool32": "u32",
    "VkDeviceAddress": "u64",
    "VkDeviceSize": "u64",
}
RESULTS = {"void": "()", "VkResult": "vk::Result"}


def rust_type(registry: VulkanObject, parameter: Param) -> str:
    """A type that is passed as the parameter is. The layer hands these values on without looking at them."""
    name = parameter.type
    if parameter.pointer or parameter.fixedSizeArray:
        return "Pointer"
    if name in SCALARS:
        return SCALARS[name]
    if name in registry.handles:
        return "Pointer" if registry.handles[name].dispatchable else "u64"
    for kinds in (registry.enums, registry.bitmasks, registry.flags):
        for kind in kinds.values():
            if name == kind.name or name in kind.aliases:
                return f"u{kind.bitWidth}"
    sys.exit(f"The type {name} of the parameter {parameter.name} is not known. Add it to SCALARS.")


def string_list(names: Iterable[str]) -> str:
    return wrapped(" ".join(f'"{name}",' for name in sorted(names)), 4)


def action(registry: VulkanObject, command: Command) -> str:
    aliases = " ".join(sorted(other.name for other in registry.commands.values() if other.alias == command.name))
    # Every command's first parameter is its command buffer.
    parameters = ", ".join(f"{one.name}: {rust_type(registry, one)}" for one in command.params[1:])
    return wrapped(f"{command.name} [{aliases}] ({parameters}) -> {RESULTS[command.returnType]};", 12, 4)


def table(registry: VulkanObject) -> str:
    recorded = [command for name, command in sorted(registry.commands.items()) if name.startswith("vkCmd")]
    state = [command.name for command in recorded if command.tasks == ["state"]]
    actions = [command for command in recorded if command.name not in state and command.alias is None]
    rows = "\n".join(action(registry, command) for command in actions)
    version = ", ".join(registry.headerVersionComplete.split("."))
    return f"""\
{HEADER}
pub const VERSION: [u32; 3] = [{version}];

/// Gives `$user!` each command that does more than set state: its name, aliases, parameters and result.
macro_rules! with_actions {{
    ($user:ident) => {{
        $user! {{
{rows}
        }}
    }};
}}
pub(crate) use with_actions;

/// The commands that only set state, with their aliases, sorted.
#[rustfmt::skip]
pub const STATE_COMMANDS: &[&str] = &[
{string_list(state)}
];

/// Sorted.
#[rustfmt::skip]
pub const EXTENSIONS: &[&str] = &[
{string_list(registry.extensions)}
];
"""
