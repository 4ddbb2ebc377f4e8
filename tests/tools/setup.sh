#!/usr/bin/env bash
# setup.sh GROUP...: installs what these groups of packages.txt lack, or names it where there is no apt.
set -euo pipefail

table=${PACKAGES_TABLE:-$(dirname "$0")/packages.txt}
groups=" $* "

missing_packages() {
    local group package probe
    while read -r group package probe; do
        if [[ -n $group && $groups == *" $group "* ]] && ! sh -c "$probe" </dev/null >/dev/null 2>&1; then
            printf '%s ' "$package"
            [[ $probe != *' # '* ]] || echo "setup: the router needs ${probe##* # }" >&2
        fi
    done <"$table"
}

fail() {
    echo "setup: $*" >&2
    exit 1
}

# unpack PACKAGE FILE
unpack() {
    local scratch status=0
    scratch=$(mktemp -d)
    (cd "$scratch" && apt-get download -qq "$1" && dpkg-deb --extract ./*.deb .) 9<&- &&
        install -D "$scratch$2" "build/tools/${2##*/}" || status=1
    rm -rf "$scratch"
    return "$status"
}

# unpack_for_arm PACKAGE...: with package lists of its own, so that dpkg need not know the architecture.
unpack_for_arm() {
    local scratch status=0 root=$PWD/build/tools/arm64
    scratch=$(mktemp -d)
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
        -o Dir::State::Lists="$scratch" -o Dir::State::status=/dev/null -o Dir::Cache="$scratch")
    install -d "$root" "$scratch/partial"
    "${apt[@]}" update 9<&- || echo "setup: some package lists for arm64 are missing" >&2
    (cd "$scratch" && "${apt[@]}" download "$@" &&
        for file in ./*.deb; do dpkg-deb --extract "$file" "$root" || exit; done) 9<&- || status=1
    rm -rf "$scratch"
    return "$status"
}

# A parallel make sets up several groups at once, and apt allows one caller.
if command -v flock >/dev/null; then
    exec 9<"$table"
    flock 9
fi

# Debian has no Helm. The chart's test says what it lacks if this does not help.
if [[ $groups == *" helm "* ]] && ! command -v helm >/dev/null && command -v micromamba >/dev/null; then
    echo "setup: installing with micromamba, into build/tools/helm: kubernetes-helm"
    micromamba create --quiet --yes --prefix "$PWD/build/tools/helm" --override-channels --channel conda-forge \
        kubernetes-helm 9<&- >/dev/null || echo "setup: micromamba could not install kubernetes-helm" >&2
fi

read -ra missing <<<"$(missing_packages)"
((${#missing[@]})) || exit 0

command -v apt-get >/dev/null || fail "please install your system's equivalents of these Debian packages: ${missing[*]}"

as_root=(env DEBIAN_FRONTEND=noninteractive)
if [[ $(id -u) != 0 ]]; then
    command -v sudo >/dev/null || fail "please run this as root: apt-get install ${missing[*]%%:*}"
    as_root=(sudo "${as_root[@]}")
fi

echo "setup: installing with apt-get: ${missing[*]}"
"${as_root[@]}" apt-get update -qq 9<&- || echo "setup: apt-get update failed; trying the package lists at hand" >&2
whole=()
for_arm=()
for package in "${missing[@]}"; do
    if [[ $package == *:arm64 ]]; then
        for_arm+=("$package")
    elif [[ $package == *:* ]]; then
        unpack "${package%%:*}" "${package#*:}" || fail "could not unpack $package"
    else
        whole+=("$package")
    fi
done
((${#for_arm[@]} == 0)) || unpack_for_arm "${for_arm[@]}" || fail "could not unpack: ${for_arm[*]}"
((${#whole[@]} == 0)) ||
    "${as_root[@]}" apt-get install -qq --yes --no-install-recommends -o DPkg::Lock::Timeout=300 "${whole[@]}" \
        9<&- >/dev/null || fail "apt-get could not install: ${whole[*]}"

still_missing=$(missing_packages)
[[ -z $still_missing ]] || fail "installed, but not usable (is another version first on PATH?): $still_missing"
