"""The `tinyml` command. Each subcommand imports its libraries when it runs, to start quickly."""
