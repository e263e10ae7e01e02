# Runs when the VM is preempted, stopped or deleted. The agent has until it ends to save what it can.

read -r agent 2>/dev/null <"${HPCKIT_VM_ROOT:-/var/lib/hpckit}/agent.pid" && kill -TERM "$agent" || exit 0
while kill -0 "$agent" 2>/dev/null; do sleep 0.2; done
