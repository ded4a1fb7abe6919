//! Other shaders, specializations and sizes, run on a dispatch's inputs.
