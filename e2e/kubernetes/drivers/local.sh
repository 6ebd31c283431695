# shellcheck shell=bash
# Three real Kubernetes nodes on this machine, with no container engine and no registry.
# They run in private network, mount and PID namespaces with no route out, so the machine's
# firewall and sysctls stay untouched, and killing one process ends them all.

source "$ROOT/e2e/kubernetes/local/common.sh"
source "$ROOT/e2e/kubernetes/local/faults.sh"

# The first process of the cluster's namespaces, if it lives. A recorded pid may be a stranger's
# by now, so it counts only while that process holds this cluster's pid file open.
cluster_init() {
  local pid
  pid=$(cat "$STATE/pid" 2>/dev/null) && [[ /proc/$pid/fd/9 -ef $STATE/pid ]] && pgrep --parent "$pid"
}

running_init() { cluster_init || fail "the cluster $NAME has stopped; start a new one with: $0 $NAME up"; }

# The cluster's network and DNS with the caller's own files and /proc, so clients reach pods directly.
cluster_exec() {
  local init
  init=$(running_init)
  # shellcheck disable=SC2016 # The inner shell expands these.
  exec nsenter --target "$init" --net unshare --mount \
    sh -c 'mount --bind "$STATE/resolv.conf" /etc/resolv.conf && exec "$@"' run "$@"
}

in_control_plane() {
  local init
  init=$(running_init)
  nsenter --target "$init" --mount --pid "$@"
}

cluster_load() {
  local node
  for node in "${NODES[@]}"; do
    in_control_plane nsenter --target "$(<"$STATE/node$node/pid")" --mount --pid \
      "$DEBIAN/usr/bin/ctr" --namespace k8s.io images import - <"$1" >/dev/null
  done
  image_tag "$1"
}

# Only processes below this cluster's own cgroups can be found, and so killed.
pod_processes() {
  local found node id group
  found=$(containers "$@")
  while read -r node id; do
    group=$(find "$(grep "/freezer/.*$node\$" "$STATE/cgroups")" -type d -name "$id")
    [[ -n $group ]] || fail "one of the pods ${*:2} has no running container"
    cat "$group/cgroup.procs"
  done <<<"$found"
}

signal_pods() {
  local found pids
  found=$(pod_processes "${@:2}")
  mapfile -t pids <<<"$found"
  kill "-$1" "${pids[@]}"
}

cluster_kill() { signal_pods KILL "$@"; }

cluster_down() {
  local init group
  if init=$(cluster_init); then
    kill -KILL "$init"
    wait_for test ! -e "/proc/$init"
  fi
  [[ -e $STATE/cgroups ]] || return 0
  while read -r group; do
    [[ ! -d $group ]] || wait_for find "$group" -depth -type d -delete
  done <"$STATE/cgroups"
}

write_credentials() (
  cd "$STATE" || exit
  openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=ca -keyout ca.key -out ca.crt
  openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=api -keyout api.key -out api.crt \
    -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE \
    -addext "subjectAltName=IP:$NET.1,IP:10.242.0.1,DNS:kubernetes.default.svc"
  openssl genrsa -out accounts.key 2048
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  kubectl config set-cluster local --server="https://$NET.1:6443" --certificate-authority=ca.crt --embed-certs
  kubectl config set-credentials admin --token="$token"
  kubectl config set-context local --cluster=local --user=admin
  kubectl config use-context local
)

storage_classes() {
  cat <<YAML
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: $PROVISIONER,
 volumeBindingMode: WaitForFirstConsumer, allowVolumeExpansion: true,
 metadata: {name: local, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: $PROVISIONER,
 volumeBindingMode: WaitForFirstConsumer, metadata: {name: local-fixed}}
YAML
}

# Busybox runs the applet that it is named after, and a pod's sandbox only has to sleep.
load_sandbox_image() {
  cp "$(find "$DEBIAN" -type f -path '*/bin/busybox')" "$STATE/sleep"
  "$ROOT/scripts/pack-image" "$STATE/sleep" localhost/pause:local "$STATE/pause.tar" infinity
  cluster_load "$STATE/pause.tar" >/dev/null
}

cluster_up() {
  if [[ -e $STATE/ready ]] && cluster_init >/dev/null; then return; fi
  "$ROOT/scripts/tools" local-cluster
  cluster_down
  rm -rf "$STATE"
  say "Starting a local Kubernetes in $STATE"
  create_state
  mkdir "$STATE/logs"
  write_credentials &>"$STATE/logs/credentials.log"
  # shellcheck disable=SC2016 # The inner shell expands these.
  setsid --fork bash -c 'echo $$ >&9 && exec "$@"' start \
    unshare --net --mount --uts --ipc --pid --fork --kill-child --mount-proc "$HERE/local/control-plane" \
    9>"$STATE/pid" &>"$STATE/logs/control-plane.log" </dev/null

  local node
  for node in "${NODES[@]}"; do wait_for test -e "$STATE/node$node/started"; done
  load_sandbox_image
  storage_classes | cluster_run kubectl create --filename - >/dev/null
  for node in "${NODES[@]}"; do wait_for cluster_run kubectl wait --for=condition=Ready "node/node$node"; done
  wait_for cluster_run kubectl get serviceaccount default
  touch "$STATE/ready"
}
