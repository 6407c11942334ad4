"""Gets, watches and releases hosts, and starts a command on each. It knows no engine."""
