"""The built-in ops. Every file here is imported, and registers its own."""
