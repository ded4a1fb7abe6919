//! What a program did around its executions: its submits, its other calls, its frames, and what its passes drew to.

use prost::Message;
use shaderprof_base::Nanoseconds;

/// A submit that has command buffers. The executions that follow it in its process are its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Submit {
    /// The frame that it belongs to, as `--skip` counts them.
    pub frame: u64,
    /// When it went to the driver, on the clock of [`shaderprof_base::now_ns`].
    pub at: Nanoseconds,
    /// How many of the program's barriers and waits for events it executes.
    pub barriers: u64,
}

/// What a call on the CPU was for. Traces hold these numbers, so they must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CallKind {
    Submit = 0,
    /// A wait for a fence, a semaphore, a queue or the device, or a poll that found one finished.
    Wait = 1,
    /// The CPU reads results through the driver, such as those of queries.
    Readback = 2,
    CreateModule = 3,
    /// The creation of pipelines or shader objects.
    CreatePipelines = 4,
    /// A wait for a swapchain's next image, or for an earlier present to be shown.
    Acquire = 5,
    /// A present that does not wait for vertical sync.
    Present = 6,
    /// A present to a swapchain that shows one image for each refresh of the display.
    SyncedPresent = 7,
}

impl CallKind {
    pub(crate) const ALL: [Self; 8] = [
        Self::Submit,
        Self::Wait,
        Self::Readback,
        Self::CreateModule,
        Self::CreatePipelines,
        Self::Acquire,
        Self::Present,
        Self::SyncedPresent,
    ];

    pub fn is_present(self) -> bool {
        matches!(self, Self::Present | Self::SyncedPresent)
    }
}

/// A call that one of the program's threads made. Its times are on the clock of [`shaderprof_base::now_ns`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub kind: CallKind,
    /// The frame in which it began. A present has the frame that it ends.
    pub frame: u64,
    pub start: Nanoseconds,
    pub end: Nanoseconds,
    /// How many pipelines or shader objects it created. Any other call has 0.
    pub created: u32,
}

/// What the device counted in one draw. A count is `None` if it could not be taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DrawCounts {
    /// The invocations of the vertex shader.
    pub vertices: Option<u64>,
    /// The primitives that were assembled, before any were clipped or culled.
    pub primitives: Option<u64>,
    /// The invocations of the fragment shader.
    pub fragments: Option<u64>,
}

impl DrawCounts {
    /// Each count is stored plus 1, so that 0 can stand for none.
    pub(crate) fn encode(self) -> [u64; 3] {
        [self.vertices, self.primitives, self.fragments].map(|count| count.map_or(0, |count| count.saturating_add(1)))
    }

    pub(crate) fn decode(values: [u64; 3]) -> Self {
        let [vertices, primitives, fragments] = values.map(|value| value.checked_sub(1));
        Self { vertices, primitives, fragments }
    }
}

/// An image that a pass draws or resolves to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Message)]
pub struct Attachment {
    /// Vulkan's name for the format, without `VK_FORMAT_`. It is empty if the format is not known.
    #[prost(string, tag = "1")]
    pub format: String,
    #[prost(uint32, tag = "2")]
    pub samples: u32,
    /// The debug name of the view or of its image, or nothing.
    #[prost(string, tag = "3")]
    pub name: String,
    /// Whether the image is a swapchain's. All of those count as one image, because a program takes turns with them.
    #[prost(bool, tag = "4")]
    pub is_presented: bool,
    /// Tells apart the images of one format and size that exist at the same time, from 0. The number of a destroyed
    /// image is used again, so an image that is made anew in each frame counts as one.
    #[prost(uint32, tag = "5")]
    pub number: u32,
}

/// Names the attachments of a pass, which its process's catalog lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TargetId(pub(crate) u32);

impl TargetId {
    /// Work that is not a pass has this id, and so does a pass whose attachments are not known.
    pub const NONE: Self = Self(0);
}
