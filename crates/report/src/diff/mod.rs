//! Two traces, shader by shader.
