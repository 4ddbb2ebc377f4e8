#!/usr/bin/env bash
# add-runtime.sh ROOT PROGRAM: copies into ROOT all that the router at ROOT/PROGRAM needs of this Debian system,
# so that ROOT can be a container's whole file system.
set -euo pipefail
root=$1
program=$root/$2
umask 022

libraries=$(ldd "$program")
if grep 'not found' <<<"$libraries" >&2; then
    exit 1
fi
paths=$(grep -o '/[^ ]*' <<<"$libraries")
mapfile -t files <<<"$paths"
cp --parents --dereference "${files[@]}" /etc/ssl/certs/ca-certificates.crt /etc/os-release "$root"
# iconv loads what it needs for files in UTF-16.
cp --parents /usr/lib/*/gconv/{gconv-modules,UTF-16.so} "$root"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
# For uploaded files.
install -d -m 1777 "$root/tmp"

# The libraries' licences, and their versions where image scanners look for them. dpkg knows a library under only
# one of /lib and /usr/lib, so ask for both; the half that is missing makes it fail.
files=("${files[@]#/usr}")
mkdir -p "$root/var/lib/dpkg/status.d"
{ dpkg-query --search "${files[@]}" "${files[@]/#//usr}" 2>/dev/null || true; } | grep -o '^[^ ]*:[^ :]\+' | sort -u |
    while read -r package; do
        dpkg-query --status "$package" >"$root/var/lib/dpkg/status.d/${package%:*}"
        licence=/usr/share/doc/${package%:*}/copyright
        [[ ! -e $licence ]] || cp --parents --dereference "$licence" "$root"
    done
