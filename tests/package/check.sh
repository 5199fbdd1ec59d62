#!/usr/bin/env bash
# Builds a clone of the last commit, installs it with `make install` and from its Debian package,
# deletes the clone, and uses both installations. Nothing outside a temporary folder changes.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset GRAPHKILN BUILD
export OMP_WAIT_POLICY=passive

git clone -q "file://$root" "$work/clone"
make -s -C "$work/clone" install PREFIX="$work/local"
make -s -C "$work/clone" deb dist
dpkg-deb --extract "$work"/clone/build/graphkiln_*.deb "$work/deb"
dpkg-deb --field "$work"/clone/build/graphkiln_*.deb Depends | grep -q libmicrohttpd
tar -tzf "$work"/clone/build/graphkiln-*.tar.gz --wildcards '*/Makefile' >/dev/null
rm -rf "$work/clone"

use() {
  local prefix=$1 examples=$1/share/graphkiln/docs/examples flags
  export PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$prefix/lib/pkgconfig
  cd "$work"
  "$examples/demo.sh" >demo.log

  read -r -a flags <<<"$(pkg-config --define-prefix --cflags --libs graphkiln)"
  cc "$examples/embed.c" "${flags[@]}" -o embed
  [[ $(./embed) == *"y = 2.00x + 1.00"* ]]
  cc -shared -fPIC "${flags[0]}" "$examples/plugin.c" -o sort.so

  [[ $(zcat -f "$prefix"/share/man/man1/graphkiln.1*) == *".SS graphkiln compile"* ]]
  echo "The installation in ${prefix#"$work"/} works."
}

(use "$work/local")
(use "$work/deb/usr")
