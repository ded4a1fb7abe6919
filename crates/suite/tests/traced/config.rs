//! The parts of Perfetto's `TraceConfig` that these tests set. The names and numbers are Perfetto's.

use prost::Message;

pub const RING_BUFFER: u32 = 1;
pub const DISCARD: u32 = 2;
pub const DEFLATE: u32 = 1;
pub const CLOCK_REALTIME: u32 = 1;

#[derive(Clone, Message)]
pub struct TraceConfig {
    #[prost(message, required, tag = "1")]
    pub buffer: Buffer,
    #[prost(message, repeated, tag = "2")]
    pub data_sources: Vec<DataSource>,
    #[prost(message, optional, tag = "6")]
    pub producer: Option<Producer>,
    #[prost(bool, tag = "8")]
    pub write_into_file: bool,
    #[prost(uint32, tag = "13")]
    pub flush_period_ms: u32,
    #[prost(message, required, tag = "20")]
    pub builtin: Builtin,
    #[prost(uint32, tag = "24")]
    pub compression_type: u32,
}

#[derive(Clone, Message)]
pub struct Buffer {
    #[prost(uint32, tag = "1")]
    pub size_kb: u32,
    #[prost(uint32, tag = "4")]
    pub fill_policy: u32,
}

#[derive(Clone, Message)]
pub struct Producer {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(uint32, tag = "2")]
    pub shm_size_kb: u32,
}

#[derive(Clone, Message)]
pub struct Builtin {
    #[prost(uint32, tag = "5")]
    pub primary_trace_clock: u32,
}

#[derive(Clone, Message)]
pub struct DataSource {
    #[prost(message, required, tag = "1")]
    config: DataSourceConfig,
}

#[derive(Clone, Message)]
struct DataSourceConfig {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, optional, tag = "113")]
    track_event: Option<TrackEventConfig>,
}

#[derive(Clone, Message)]
struct TrackEventConfig {
    #[prost(string, tag = "1")]
    disabled_categories: String,
    #[prost(string, tag = "2")]
    enabled_categories: String,
    #[prost(bool, tag = "5")]
    disable_incremental_timestamps: bool,
}

impl DataSource {
    /// Track events of only the categories that match `pattern`.
    pub fn track_events(pattern: &str) -> Self {
        let track_event = Some(TrackEventConfig {
            disabled_categories: "*".into(),
            enabled_categories: pattern.into(),
            ..Default::default()
        });
        Self { config: DataSourceConfig { name: "track_event".into(), track_event } }
    }

    /// Track events as vulkan-shader-profiler's own example asks for them, without naming its category.
    pub fn all_but_toplevel() -> Self {
        let disabled_categories = "toplevel".into();
        let track_event =
            Some(TrackEventConfig { disabled_categories, disable_incremental_timestamps: true, ..Default::default() });
        Self { config: DataSourceConfig { name: "track_event".into(), track_event } }
    }

    /// Track events with no word on categories.
    pub fn all_track_events() -> Self {
        Self::named("track_event")
    }

    fn named(name: &str) -> Self {
        Self { config: DataSourceConfig { name: name.into(), track_event: None } }
    }
}

impl TraceConfig {
    /// A session with room for all, which collects these and a second producer's events.
    pub fn of(sources: impl IntoIterator<Item = DataSource>) -> Self {
        let data_sources = sources.into_iter().chain([DataSource::named("bystander")]).collect();
        Self { buffer: Buffer { size_kb: 32 << 10, fill_policy: RING_BUFFER }, data_sources, ..Self::default() }
    }

    /// A session for only vulkan-shader-profiler's category.
    pub fn vksp() -> Self {
        Self::of([DataSource::track_events("vksp")])
    }
}
