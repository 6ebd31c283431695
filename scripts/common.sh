# shellcheck shell=bash
# Sourced by the project's scripts: where things are, and how to report.

set -euo pipefail
shopt -s inherit_errexit

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TARGET=${CARGO_TARGET_DIR:-$ROOT/target}
# Outside the checkout, so that every clone shares one copy of the tools.
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/klamm
TOOLS=$CACHE/tools
export ROOT TARGET PATH=$TOOLS/bin:$PATH

say() { echo "==> $*" >&2; }

fail() {
  echo "error: $*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

# Prints the comment at the top of the running script.
usage() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2
  exit 2
}

version() { sed -n '/^\[workspace.package\]/,/^$/s/^version = "\(.*\)"/\1/p' "$ROOT/Cargo.toml"; }

# The tag of an archive made by scripts/pack-image.
image_tag() { tar -xOf "$1" manifest.json | sed 's/.*"RepoTags":\["\([^"]*\)".*/\1/'; }
