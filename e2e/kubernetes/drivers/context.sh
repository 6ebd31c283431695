# shellcheck shell=bash
# A cluster that the user names. Nothing is started or stopped, and images travel through REGISTRY.

cluster_up() {
  [[ -n ${CONTEXT:-} && -n ${REGISTRY:-} ]] ||
    fail "a cluster of yours needs both CONTEXT=name and REGISTRY=host/path, a registry that its nodes can pull from"
  if [[ -e $STATE/context && $(<"$STATE/context") != "$CONTEXT" ]]; then
    fail "$NAME is on the context $(<"$STATE/context"); remove it there before moving to $CONTEXT"
  fi
  kubectl --context "$CONTEXT" get --raw /version >/dev/null ||
    fail "the context $CONTEXT does not answer; \`kubectl config get-contexts\` lists the names"
  create_state
  # A copy that holds this context alone, so no later command can reach another.
  kubectl config view --context "$CONTEXT" --minify --flatten >"$STATE/kubeconfig"
  echo "$CONTEXT" >"$STATE/context"
  echo "$REGISTRY" >"$STATE/registry"
}

cluster_load() { "$ROOT/scripts/push-image" "$1" "$(<"$STATE/registry")"; }

cluster_exec() { KUBECONFIG=$STATE/kubeconfig exec "$@"; }

cluster_kill() { fail "processes can be killed only in a cluster that was started here"; }

cluster_down() { :; }
