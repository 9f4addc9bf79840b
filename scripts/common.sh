# What the other scripts share. Sourcing it moves to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_install() {
    local package missing=()
    for package; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    as_root apt-get update -q
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "${missing[@]}"
}

make_venv() {
    [ ! -x .venv/bin/pip ] || return 0
    python3 -c 'import ensurepip' 2>/dev/null || apt_install ca-certificates python3 python3-venv
    python3 -m venv .venv
}

# pip_install NAME ARGUMENTS...: runs pip unless it has run with these arguments and today's pyproject files.
pip_install() {
    local stamp=.venv/$1.stamp wanted
    shift
    wanted=$({ echo "$PWD" "$@"; cat pyproject.toml plugins/*/pyproject.toml; } | sha256sum)
    [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ] || return 0
    .venv/bin/pip install -q --no-compile "$@"  # The tests import few of these modules.
    echo "$wanted" >"$stamp"
}
