# Starts node-problem-detector, and has it read the kernel's log back to when it first ran on this boot.
#
# The detector forgets its conditions when it restarts, so it must find an old fault again. But when it is first put on
# a node that has run for weeks, an Xid from long before must not have that node replaced.
set -eu
[ -s /state/first-start ] || date +%s >/state/first-start
seconds=$(($(date +%s) - $(cat /state/first-start) + 600))
sed "s/\"lookback\": \"[^\"]*\"/\"lookback\": \"${seconds}s\"/" /config/gpu.json >/state/gpu.json
exec /node-problem-detector --config.system-log-monitor=/state/gpu.json "$@"
