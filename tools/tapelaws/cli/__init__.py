"""The `tapelaws` command: a file for each subcommand, which imports what it needs only when it runs."""
