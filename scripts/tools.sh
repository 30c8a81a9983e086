# shellcheck shell=bash
# Installs what the other scripts need, where it is missing. Source it.

# As root, Postgres runs as another user, who must be able to reach its binaries.
if [[ $EUID -eq 0 ]]; then
  tools=/opt/planparity-tools
else
  tools=${XDG_CACHE_HOME:-$HOME/.cache}/planparity/tools
fi
export PATH=$tools/bin:$PATH:$tools-python/bin CHECKPOINT_DISABLE=1

has() { command -v "$1" >/dev/null; }

from_conda() {
  local manager verb=install
  manager=$(command -v micromamba mamba conda | head -n 1 || true)
  [[ -n $manager ]] || return 1
  [[ -d $tools/conda-meta ]] || verb=create
  echo "Installing $* from conda-forge into $tools" >&2
  "$manager" "$verb" --yes --quiet --prefix "$tools" --override-channels --channel conda-forge "$@" >&2
}

from_apt() {
  local sudo=()
  has apt-get || return 1
  [[ $EUID -eq 0 ]] || sudo=(sudo)
  echo "Installing $* with apt-get" >&2
  "${sudo[@]}" apt-get update -qq >&2 && "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >&2
}

from_brew() {
  has brew && echo "Installing $* with Homebrew" >&2 && brew install "$@" >&2
}

missing() {
  echo "$1 is missing and could not be installed. Install it, or install micromamba and run this again." >&2
  exit 1
}

# need PROGRAM [PACKAGE]
need() {
  has "$1" || from_conda "${2:-$1}" || from_brew "${2:-$1}" || from_apt "${2:-$1}" || missing "$1"
}

# Prints where the initdb of Postgres 15 or later is, or fails.
postgres_initdb() {
  local initdb
  for initdb in $(command -v initdb) /usr/lib/postgresql/*/bin/initdb; do
    [[ -x $initdb && $("$initdb" --version) =~ \ ([0-9]+) && ${BASH_REMATCH[1]} -ge 15 ]] && echo "$initdb" && return
  done
  return 1
}

need_postgres() {
  postgres_initdb >/dev/null && return
  echo "Postgres 15 or later was not found." >&2
  from_conda postgresql || from_apt postgresql || { from_brew postgresql@17 && brew link postgresql@17; } || missing Postgres
}

need_schemathesis() {
  has schemathesis && return
  echo "Installing schemathesis from PyPI into $tools-python" >&2
  python3 -m venv "$tools-python" || { from_apt python3-venv && python3 -m venv "$tools-python"; } || missing python3
  "$tools-python/bin/pip" install --quiet 'schemathesis>=4,<5' >&2 || missing schemathesis
}

need_chromium() {
  { has chromium && has chromedriver; } || from_apt chromium chromium-driver || missing "Chromium with chromedriver"
}

# GitHub's OpenAPI description, which the tests hold the fake GitHub to. Sets GITHUB_DESCRIPTION.
need_github_description() {
  local version=24.0.0 folder=$tools-github
  export GITHUB_DESCRIPTION=$folder/$version.json
  if [[ ! -f $GITHUB_DESCRIPTION ]]; then
    has npm || from_conda nodejs || from_brew node || from_apt npm || missing npm
    echo "Installing @octokit/openapi $version from npm into $folder" >&2
    local download archive
    mkdir -p "$folder"
    download=$(mktemp -d "$folder/download.XXXXXX")
    archive=$(cd "$download" && npm pack --loglevel=error "@octokit/openapi@$version") || missing "GitHub's description"
    tar -xzf "$download/$archive" -C "$download" package/generated/api.github.com.json
    mv "$download/package/generated/api.github.com.json" "$GITHUB_DESCRIPTION"
    rm -r "$download"
  fi
  # Where a plain `cargo test` looks.
  [[ $folder/current.json -ef $GITHUB_DESCRIPTION ]] || ln -sf "$version.json" "$folder/current.json"
}
