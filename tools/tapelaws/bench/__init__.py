"""`tapelaws bench`: workloads, the libraries that run them, and how they are timed."""
