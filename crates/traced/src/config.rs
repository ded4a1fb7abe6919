//! Decides from a session's configuration whether it wants our category.
//!
//! The rules are those of Perfetto's C++ SDK, which vulkan-shader-profiler uses. The Rust SDK's own differ: they leave out
//! a category that the configuration does not mention.

use prost::Message;
use shaderprof_trace::CATEGORY;

/// The part of Perfetto's message of this name that we read.
#[derive(Message)]
struct DataSourceConfig {
    #[prost(message, required, tag = "113")]
    track_event: TrackEventConfig,
}

#[derive(Clone, Message)]
struct TrackEventConfig {
    #[prost(string, repeated, tag = "1")]
    disabled_categories: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    enabled_categories: Vec<String>,
}

/// How closely a pattern names our category. The closest pattern decides.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    Everything,
    Prefix,
    Exact,
}

fn closest_match(patterns: &[String]) -> Option<Match> {
    let matching = |pattern: &String| match pattern.split_once('*') {
        Some(("", _)) => Some(Match::Everything),
        Some((prefix, _)) => CATEGORY.starts_with(prefix).then_some(Match::Prefix),
        None => (pattern == CATEGORY).then_some(Match::Exact),
    };
    patterns.iter().filter_map(matching).max()
}

pub fn wants_our_category(data_source_config: &[u8]) -> bool {
    DataSourceConfig::decode(data_source_config).is_ok_and(|DataSourceConfig { track_event }| {
        closest_match(&track_event.enabled_categories) >= closest_match(&track_event.disabled_categories)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wants(enabled: &str, disabled: &str) -> bool {
        let [enabled_categories, disabled_categories] =
            [enabled, disabled].map(|list| list.split_whitespace().map(String::from).collect());
        let track_event = TrackEventConfig { enabled_categories, disabled_categories };
        wants_our_category(&DataSourceConfig { track_event }.encode_to_vec())
    }

    #[test]
    fn the_closest_pattern_decides_and_a_tie_enables() {
        for (enabled, disabled) in [("vksp", "*"), ("vk*", "*"), ("vksp", "vk*"), ("vksp", "vksp"), ("clvk", "")] {
            assert!(wants(enabled, disabled), "{enabled} and not {disabled}");
        }
        for (enabled, disabled) in [("clvk", "*"), ("*", "vk*"), ("vk*", "vksp"), ("vksp2 vk", "*"), ("", "vksp")] {
            assert!(!wants(enabled, disabled), "{enabled} and not {disabled}");
        }
    }

    #[test]
    fn a_session_that_names_no_categories_gets_ours_and_a_damaged_configuration_does_not() {
        assert!(wants_our_category(&[]));
        assert!(!wants_our_category(&[0xff]));
    }
}
