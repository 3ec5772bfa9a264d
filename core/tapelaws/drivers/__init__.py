"""Plays cases on an implementation. The reference and the engine share these walks, and no arithmetic."""
