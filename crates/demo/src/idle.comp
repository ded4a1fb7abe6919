#version 450
layout(local_size_x = 1) in;

// Does nothing, so that a dispatch of it costs only what any dispatch does.
void main() {}
