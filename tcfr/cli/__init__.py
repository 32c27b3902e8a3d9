"""The `tcfr` command."""
