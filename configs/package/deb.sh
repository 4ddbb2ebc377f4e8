#!/usr/bin/env bash
# Packs the release build as build/router_VERSION_ARCHITECTURE.deb. Needs neither root nor git.
set -euo pipefail
cd "$(dirname "$0")/../.."
umask 022

build=$PWD/build
version=$(sed -n 's/^#define ROUTER_VERSION "\(.*\)"$/\1/p' router/version.h)
package=router_${version}_$(dpkg --print-architecture).deb

# dpkg-shlibdeps expects a source package's layout: debian/control, and the files in debian/PACKAGE.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/debian/router
mkdir -p "$tree/DEBIAN"
printf 'Source: router\n\nPackage: router\nArchitecture: any\n' >"$work/debian/control"

DESTDIR=$tree PREFIX=/usr configs/package/install.sh >/dev/null
find configs/kits -type f -printf '%P\0' | xargs -0 -I{} install -D -m 644 configs/kits/{} "$tree/usr/share/router/kits/{}"
cd "$tree"
strip --remove-section=.comment usr/bin/router
gzip -9n usr/share/man/man1/router.1
mv usr/share/doc/router/{LICENSE,copyright}

depends=$(cd "$work" && dpkg-shlibdeps -O debian/router/usr/bin/router)
find usr -type f -print0 | LC_ALL=C sort -z | xargs -0 md5sum >DEBIAN/md5sums
cat >DEBIAN/control <<CONTROL
Package: router
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: ${MAINTAINER:-The router authors}
Installed-Size: $(du --summarize --apparent-size --block-size=1K usr | cut -f1)
Depends: ${depends#shlibs:Depends=}
Recommends: ca-certificates
Section: web
Priority: optional
Description: Apollo Federation gateway
 Serves a composed GraphQL supergraph: plans each operation, fetches its
 parts from the subgraphs and merges their answers.
CONTROL

# Unlike zstd, which Ubuntu defaults to, xz is read by every dpkg in use.
dpkg-deb --root-owner-group -Zxz --build . "$build/$package" >/dev/null
echo "Built build/$package"
