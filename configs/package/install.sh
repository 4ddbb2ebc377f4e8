#!/usr/bin/env bash
# install.sh [--remove]: puts the release build and its manual under $DESTDIR$PREFIX, or takes them away.
set -euo pipefail
cd "$(dirname "$0")/../.."
umask 022

# Only some shells expand the tilde in `make install PREFIX=~/.local`.
prefix=${PREFIX-/usr/local}
prefix=${prefix/#\~\//"${HOME:-}/"}
if [[ $prefix/ != /* ]]; then
    echo "install: PREFIX must be an absolute path, not \"$prefix\"" >&2
    exit 1
fi
root=${DESTDIR:-}${prefix%/}

# Runs ACTION MODE SOURCE TARGET for every installed file.
each_file() {
    "$1" 755 build/release/router "$root/bin/router"
    "$1" 644 docs/router.1 "$root/share/man/man1/router.1"
    for page in LICENSE docs/*.{md,png,svg}; do
        "$1" 644 "$page" "$root/share/doc/router/${page##*/}"
    done
}

add() {
    install -D -m "$1" -- "$2" "$3"
}

remove() {
    rm -f -- "$3"
}

if [[ ${1:-} == --remove ]]; then
    each_file remove
    rmdir -- "$root/share/doc/router" 2>/dev/null || true
    echo "Removed $root/bin/router"
else
    each_file add
    echo "Installed $root/bin/router"
fi
