//! The commands and extensions of a recent Vulkan registry. The bindings are older, and lack some that do work.

mod table;

pub use table::VERSION;
pub(crate) use table::with_actions;
use vulkanalia::vk;

macro_rules! actions {
    ($($name:ident [$($alias:ident)*] $parameters:tt -> $result:ty;)*) => {
        /// A command of a command buffer that does more than set state, and so may take time.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(non_camel_case_types, clippy::enum_variant_names, reason = "these are the commands' own names")]
        pub enum Action {
            $($name),*
        }

        impl Action {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name)),*
                }
            }

            /// The names that it has in extensions, if it was promoted from them.
            pub fn aliases(self) -> &'static [&'static str] {
                match self {
                    $(Self::$name => &[$(stringify!($alias)),*]),*
                }
            }

            /// The reason that a report gives for executions of it that are only counted.
            pub fn untimed_reason(self) -> &'static str {
                match self {
                    $(Self::$name => concat!("shaderprof cannot time ", stringify!($name))),*
                }
            }

            /// The action that has this name or alias.
            pub fn named(command: &str) -> Option<Self> {
                match command {
                    $(stringify!($name) $(| stringify!($alias))* => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

with_actions!(actions);

/// Whether this is a command of a command buffer that is newer than the registry.
pub fn is_unknown_command(command: &str) -> bool {
    command.starts_with("vkCmd")
        && Action::named(command).is_none()
        && table::STATE_COMMANDS.binary_search(&command).is_err()
}

/// Names what the registry lacks of an instance or device that has this API version and these extensions.
pub fn unknown_parts(api_version: u32, extensions: &[String]) -> Vec<String> {
    let version = [vk::version_major(api_version), vk::version_minor(api_version)];
    let newer = (version[..] > VERSION[..2]).then(|| format!("Vulkan {}.{}", version[0], version[1]));
    let unknown = extensions.iter().filter(|name| table::EXTENSIONS.binary_search(&name.as_str()).is_err());
    newer.into_iter().chain(unknown.cloned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_newer_than_the_registry_is_unknown() {
        for known in ["vkCmdSetViewport", "vkCmdDispatchIndirect2KHR", "vkCmdDispatchBaseKHR", "vkCreateBuffer"] {
            assert!(!is_unknown_command(known), "{known}");
        }
        assert!(is_unknown_command("vkCmdSetOffFireworksEXT"));

        let mut extensions: Vec<String> = table::EXTENSIONS.iter().map(|&name| name.into()).collect();
        assert_eq!(unknown_parts(vk::make_version(1, VERSION[1], 999), &extensions), [""; 0]);
        extensions.push("VK_EXT_fireworks".into());
        assert_eq!(unknown_parts(vk::make_version(1, 99, 0), &extensions), ["Vulkan 1.99", "VK_EXT_fireworks"]);
    }
}
