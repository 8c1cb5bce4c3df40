#!/usr/bin/env bash
# pack_deb.sh BUILD OUTPUT: packs a built tree as a .deb in the folder OUTPUT, and prints its path.
#
# The package uses the libraries of the release that built it.
set -euo pipefail
shopt -s nullglob inherit_errexit
export LC_ALL=C

ROOT=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=scripts/common.sh
source "$ROOT/scripts/common.sh"

maintainer() {
	if [[ ${DEBEMAIL:-} ]]; then
		echo "${DEBFULLNAME:-Warpline maintainers} <$DEBEMAIL>"
	else
		git -C "$ROOT" log -1 --format='%cn <%ce>' 2>/dev/null ||
			echo "Warpline maintainers <$(id -un)@$(uname -n)>"
	fi
}

add_documents() {
	local folder=$TREE/usr/share/doc/warpline
	rm "$folder/LICENSE"
	sed -i 's|](LICENSE)|](copyright)|' "$folder/README.md"
	cat >"$folder/copyright" <<-END
		Copyright The Warpline authors

		Warpline is under the Apache License 2.0: see /usr/share/common-licenses/Apache-2.0.

		It holds the demanglers of libiberty, Copyright Free Software Foundation, Inc., whose
		terms follow.

	END
	cat /usr/share/doc/libiberty-dev/copyright >>"$folder/copyright"
	cat >"$folder/changelog" <<-END
		warpline ($VERSION) unstable; urgency=medium

		  * Built from the source tree, whose history lists the changes.

		 -- $MAINTAINER  $(date -R -u -d "@$SOURCE_DATE_EPOCH")
	END
	gzip -9n "$folder/changelog" "$TREE"/usr/share/man/man1/*.1
}

dependencies() {
	mkdir "$STAGE/debian"
	: >"$STAGE/debian/control"
	# It warns that the private libraries have no version.
	(cd "$STAGE" && dpkg-shlibdeps -O "-l$TREE/usr/lib/warpline" "${PROGRAMS[@]}") 2>"$STAGE/log" |
		sed 's/^shlibs:Depends=//' || die "$(<"$STAGE/log")"
}

(($# == 2)) || usage_error "pack_deb.sh takes a build folder and an output folder"
VERSION=$(sed -n 's/^CMAKE_PROJECT_VERSION:.*=//p' "$1/CMakeCache.txt")
MAINTAINER=$(maintainer)
: "${SOURCE_DATE_EPOCH:=$(git -C "$ROOT" log -1 --format=%ct 2>/dev/null || date +%s)}"
export SOURCE_DATE_EPOCH
ARCHITECTURE=$(dpkg --print-architecture)
STAGE=$(mktemp -d)
trap 'rm -rf "$STAGE"' EXIT
TREE=$STAGE/warpline

umask 022
mkdir -p "$2" "$TREE/DEBIAN"
DESTDIR=$TREE cmake --install "$1" --prefix /usr >/dev/null
mv "$TREE"/usr/share/zsh/{site-functions,vendor-completions}
mapfile -t PROGRAMS < <(elf_files "$TREE/usr")
strip --strip-debug --remove-section=.comment "${PROGRAMS[@]}"
strip "$TREE/usr/bin/warpline"
find "$TREE" -name '*.so' -exec chmod 644 {} +
add_documents
install -D -m 644 /dev/stdin "$TREE/usr/share/lintian/overrides/warpline" <<'END'
# These run inside measured programs, whose profiles and backtraces name their functions.
warpline: unstripped-binary-or-object [usr/lib/warpline/*]
# --host copies these to another machine, with their libraries beside them.
warpline: custom-library-search-path RPATH *
END

DEPENDS=$(dependencies)
cat >"$TREE/DEBIAN/control" <<END
Package: warpline
Version: $VERSION
Architecture: $ARCHITECTURE
Maintainer: $MAINTAINER
Installed-Size: $(du -sk --apparent-size "$TREE/usr" | cut -f 1)
Depends: $DEPENDS
Recommends: gdb, libdebuginfod1, valgrind
Suggests: llvm, openssh-client
Section: devel
Priority: optional
Description: profiler and debugger for CPU, GPU and MPI programs
 Warpline tells where a program spends its time, why, and what a fix would
 gain. It takes one run of the unmodified program, and needs no root.
 .
 It also runs, checks and debugs CUDA programs where there is no GPU.
END
(cd "$TREE" && find usr -type f -print0 | sort -z | xargs -0 md5sum) >"$TREE/DEBIAN/md5sums"

PACKAGE=$2/warpline_${VERSION}_$ARCHITECTURE.deb
dpkg-deb --root-owner-group -z "${WARPLINE_PACK_LEVEL:-6}" --build "$TREE" "$PACKAGE" >/dev/null
say "packed $(du -h "$PACKAGE" | cut -f 1); install it with: sudo apt install $(realpath "$PACKAGE")"
echo "$PACKAGE"
