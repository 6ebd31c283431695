# shellcheck shell=bash
# What the local cluster's driver, control plane and nodes share. They all expect NAME and STATE.

export NET=10.240.0 # .1 is the control plane and .1N is node N, whose pods are 10.241.N.0/24
export NODES=(1 2 3) KUBECONFIG=$STATE/kubeconfig DEBIAN=$TOOLS/debian PROVISIONER=klamm.dev/e2e
DEBIAN_LIBRARIES=$DEBIAN/usr/lib/$(uname -m)-linux-gnu:$DEBIAN/lib/$(uname -m)-linux-gnu
export DEBIAN_LIBRARIES

wait_for() {
  local deadline=$((SECONDS + 180))
  until "$@" &>/dev/null; do
    ((SECONDS < deadline)) || fail "timed out waiting for \`$*\`; the logs are in $STATE/logs"
    sleep 0.2
  done
}

daemon() { "${@:2}" &>"$STATE/logs/$1.log" & }

cgroup_controllers() { awk -F: '$2 != "" { sub(/^name=/, "", $2); print $2 }' /proc/self/cgroup; }
