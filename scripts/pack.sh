#!/usr/bin/env bash
# pack.sh BUILD OUTPUT: packs a built tree as a tarball in the folder OUTPUT, and prints its path.
#
# The program finds its libraries through RUNPATH. LD_LIBRARY_PATH would reach the measured program.
set -euo pipefail
shopt -s nullglob inherit_errexit
export LC_ALL=C

ROOT=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=scripts/common.sh
source "$ROOT/scripts/common.sh"

is_glibc() {
	[[ $1 =~ ^(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util|anl))\.so ]]
}

is_vendor() {
	[[ $1 =~ ^lib(cuda|cupti|nv|mpi|OpenCL) ]]
}

# add_licence FILE: the licence of the package that FILE came from.
add_licence() {
	local path package='' folder=$TREE/share/licenses common
	path=$(readlink -f "$1")
	if command -v dpkg-query >/dev/null; then
		# The pattern matches whether the package says /lib or /usr/lib.
		package=$(dpkg-query --search "*${path#/usr}" | sed -n '1s/[:,].*//p') || true
		[[ $package ]] || die "no package holds $1, so its licence is not known"
		install -D -m 644 "/usr/share/doc/$package/copyright" "$folder/$package/copyright"
		# Debian keeps the full texts apart.
		for common in /usr/share/common-licenses/*; do
			! grep -qF "$common" "$folder/$package/copyright" ||
				install -D -m 644 -t "$folder/common-licenses" "$common"
		done
	elif package=$(rpm --query --queryformat '%{NAME}' --file "$path" 2>/dev/null) &&
		[[ -d /usr/share/licenses/$package ]]; then
		cp -rL "/usr/share/licenses/$package" "$folder"
	else
		say "cannot find the licence of $1: add it before you pass the tarball on"
	fi
}

# add_program FILE WAY: FILE is below the build folder, and WAY leads from its folder to lib/.
# shellcheck disable=SC2016 # $ORIGIN is for the dynamic loader.
add_program() {
	local libraries name path
	install -D "$BUILD/$1" "$TREE/$1"
	strip --strip-debug "$TREE/$1"
	patchelf --set-rpath "\$ORIGIN/$2" "$TREE/$1"

	libraries=$(ldd "$BUILD/$1")
	[[ $libraries != *"not found"* ]] || die "a library is missing: $libraries"
	while read -r name path; do
		! is_glibc "$name" || continue
		! is_vendor "$name" || die "$name must be loaded at run time, not linked"
		install -D "$path" "$TREE/lib/$name"
		patchelf --set-rpath '$ORIGIN' "$TREE/lib/$name"
		add_licence "$path"
	done < <(sed -n 's/^\t\(\S*\) => \(.*\) (0x.*/\1 \2/p' <<<"$libraries")
}

# The agent shares a process with the measured program, so it must bring no library into it.
# shellcheck disable=SC2016 # $ORIGIN is for the dynamic loader.
add_agent() {
	local library copy name
	for library in "$BUILD"/lib/warpline/*.so; do
		copy=$TREE/lib/warpline/${library##*/}
		install -D "$library" "$copy"
		strip --strip-debug "$copy"
		for name in $(patchelf --print-needed "$library"); do
			is_glibc "$name" || [[ -f $BUILD/lib/warpline/$name ]] ||
				die "${library##*/} needs $name; the agent may need only libc"
		done
		[[ -z $(patchelf --print-rpath "$copy") ]] || patchelf --set-rpath '$ORIGIN' "$copy"
	done
}

glibc_needed() {
	readelf --version-info "$TREE/bin/warpline" "$TREE"/lib/*.so* "$TREE"/lib/warpline/*.so |
		sed -n 's/.*Name: GLIBC_\([0-9.]\+\).*/\1/p' | sort -V | tail -n 1
}

(($# == 2)) || usage_error "pack.sh takes a build folder and an output folder"
BUILD=$1
VERSION=$(sed -n 's/^CMAKE_PROJECT_VERSION:.*=//p' "$BUILD/CMakeCache.txt")
NAME=warpline-$VERSION-linux-$(uname -m)
STAGE=$(mktemp -d)
trap 'rm -rf "$STAGE"' EXIT
TREE=$STAGE/$NAME

umask 022
mkdir -p "$2" "$TREE/share/licenses"
add_program bin/warpline ../lib
add_program lib/warpline/view/libwarpline-http.so ../..
for library in "$BUILD"/lib/warpline/emulate/*.so; do
	add_program "${library#"$BUILD"/}" ../..
done
add_licence "$(cc -print-file-name=libiberty.a)"
add_agent
[[ ! -f $BUILD/lib/warpline/gpu-probe ]] || add_program lib/warpline/gpu-probe ..
install -m 644 -t "$TREE" "$ROOT"/LICENSE* "$ROOT"/README*
for page in "$ROOT"/docs/*.{md,png}; do
	install -D -m 644 -t "$TREE/docs" "$page"
done

tar -C "$STAGE" --sort=name --owner=0 --group=0 --numeric-owner -czf "$2/$NAME.tar.gz" "$NAME"
say "packed $(du -h "$2/$NAME.tar.gz" | cut -f 1); it runs with glibc $(glibc_needed) or newer"
echo "$2/$NAME.tar.gz"
