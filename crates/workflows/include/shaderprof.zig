//! Zones for shaderprof. A zone is a pair of empty functions, which carry its name:
//!
//!     fn sp_begin_blur() void {}
//!     fn sp_end_blur() void {}
//!
//!     sp.mark(sp_begin_blur);
//!     defer sp.mark(sp_end_blur);
//!
//! Build with -fno-strip, and run no pass that inlines. `pub const sp_disable = true;` in the root file compiles the
//! markers away.

const root = @import("root");

const enabled = !(@hasDecl(root, "sp_disable") and root.sp_disable);

/// Calls `marker` in a way that keeps the call in the module.
pub inline fn mark(comptime marker: fn () void) void {
    if (enabled) @call(.never_inline, marker, .{});
}
