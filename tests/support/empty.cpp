// A target that holds a precompiled header needs a source file.
