//! Two shaders' times and outputs, side by side.
