# shellcheck shell=bash
# What `cluster NAME fault ...` can do. Each stays inside the local cluster's own namespaces.

# freeze NAMESPACE POD...: stops the pods' processes, until they are killed.
fault_freeze() { signal_pods STOP "$@"; }

# volume NAMESPACE CLAIM: prints a path by which this machine reaches the claim's files.
fault_volume() {
  local volume path
  volume=$(cluster_run kubectl get pvc --namespace "$1" "$2" --output 'jsonpath={.spec.volumeName}')
  path=$(echo "$STATE"/node?/volumes/"$volume")
  [[ -n $volume && -d $path ]] || fail "the claim $2 has no volume on any node"
  echo "/proc/$(running_init)/root/proc/$(<"${path%/volumes/*}/pid")/root$path"
}

nft_in_pod() {
  local pids
  pids=$(pod_processes "$@")
  LD_LIBRARY_PATH=$DEBIAN_LIBRARIES nsenter --target "${pids%%$'\n'*}" --net "$DEBIAN/usr/sbin/nft" --file -
}

# cut-off NAMESPACE POD: drops its TCP traffic but for kubelet's probes. It lasts as long as the pod.
fault_cut-off() {
  nft_in_pod "$1" "$2" <<RULES
table inet cut_off {
  chain input { type filter hook input priority 0; iif != lo tcp dport != 9404 drop; }
  chain output { type filter hook output priority 0; oif != lo tcp sport != 9404 drop; }
}
RULES
}

# reconnect NAMESPACE POD
fault_reconnect() { nft_in_pod "$1" "$2" <<<"delete table inet cut_off"; }

reload_dns() { in_control_plane kill -USR1 "$(<"$STATE/dns/pid")"; }

# break-dns NAMESPACE: every lookup of that namespace's names fails.
fault_break-dns() {
  cat >"$STATE/dns/$1.zone" <<CONFIG
$1.svc.cluster.local:53 {
  bind $NET.1
  template ANY ANY {
    rcode SERVFAIL
  }
}
CONFIG
  reload_dns
}

# mend-dns NAMESPACE
fault_mend-dns() {
  rm -f "$STATE/dns/$1.zone"
  reload_dns
}

# destroy-node NODE: ends everything on it at once, and erases its volumes. Kubernetes is not told.
fault_destroy-node() {
  local folder=$STATE/$1
  [[ $1 == node? && -e $folder/started ]] || fail "no node $1 is running"
  in_control_plane kill -KILL "$(<"$folder/pid")"
  wait_for in_control_plane test ! -e "/proc/$(<"$folder/pid")"
  rm -rf "${folder:?}"/{started,volumes,kubelet,ipam}
}

# restore-node NODE: starts an empty node in the place of a destroyed one. It keeps its images.
fault_restore-node() {
  [[ $1 == node? && -d $STATE/$1 && ! -e $STATE/$1/started ]] || fail "no node $1 was destroyed"
  echo "${1#node}" >"$STATE/nodes-to-start"
  wait_for test -e "$STATE/$1/started"
  wait_for cluster_run kubectl wait --for=condition=Ready "node/$1"
}
