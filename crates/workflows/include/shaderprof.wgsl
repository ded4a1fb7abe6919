// Zones for shaderprof. WGSL has no includes and no macros, so a zone is a pair of empty functions in your own shader.
// Copy these two for each zone, put its name in place of NAME, and call them where it begins and ends.
//
// The module must keep its function names, as naga's does with -g and wgpu's with InstanceFlags::DEBUG.

fn sp_begin_NAME() {}
fn sp_end_NAME() {}
