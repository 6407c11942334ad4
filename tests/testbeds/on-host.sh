#!/bin/sh
# on-host.sh NAME COMMAND...: become COMMAND, on this machine under another host name. Needs root.
exec /usr/bin/unshare --uts /bin/sh -c '/bin/hostname "$0" && exec "$@"' "$@"
