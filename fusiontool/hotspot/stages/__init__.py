"""One function per command: each takes a config, writes its files and returns a `Result`."""
