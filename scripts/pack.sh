#!/usr/bin/env bash
# pack.sh BUILD OUTPUT [PREFIX]: packs a built tree as a tarball in the folder OUTPUT, and prints
# its path. PREFIX is the folder of portable.sh, if the tree was built against that.
#
# The program finds its libraries through RUNPATH. LD_LIBRARY_PATH would reach the measured program.
set -euo pipefail
shopt -s nullglob inherit_errexit
export LC_ALL=C

ROOT=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
# shellcheck source=scripts/common.sh
source "$ROOT/scripts/common.sh"
# shellcheck source=scripts/portable.sh
source "$ROOT/scripts/portable.sh"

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
	if [[ $PREFIX && $path == "$PREFIX"/* ]]; then
		package=$(grep -lF "\"${path#"$PREFIX"/}\"" "$PREFIX"/conda-meta/*.json | head -n 1)
		cp -rT "$PREFIX/licenses/${package##*/}" "$folder/$(basename "$package" .json)"
		grep -E '^ {1,4}"(name|version|license)":' "$package" \
			>"$folder/$(basename "$package" .json)/conda-forge.txt"
	elif command -v dpkg-query >/dev/null; then
		# This matches whether the package says /lib or /usr/lib.
		package=$(grep -F "${path#/usr}" <<<"$OWNERS" | sed -n '1s/[:,].*//p') || true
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

# add_libraries FILE: those that FILE, which is below both trees, loads in the build tree.
# shellcheck disable=SC2016 # $ORIGIN is for the dynamic loader.
add_libraries() {
	local libraries name path
	patchelf --set-rpath "\$ORIGIN/$(realpath --relative-to="$TREE/${1%/*}" "$TREE/lib")" "$TREE/$1"
	libraries=$(ldd "$BUILD/$1")
	[[ $libraries != *"not found"* ]] || die "a library is missing: $libraries"
	while read -r name path; do
		if is_glibc "$name" || [[ -e $TREE/lib/$name || -e $TREE/lib/warpline/$name ]]; then
			continue
		fi
		! is_vendor "$name" || die "$name must be loaded at run time, not linked"
		install -D "$path" "$TREE/lib/$name"
		strip --strip-unneeded "$TREE/lib/$name"
		patchelf --set-rpath '$ORIGIN' "$TREE/lib/$name"
		add_licence "$path"
	done < <(sed -n 's/^\t\(\S*\) => \(.*\) (0x.*/\1 \2/p' <<<"$libraries")
}

# The agent shares a process with the measured program, so it must bring no library into it.
# shellcheck disable=SC2016 # $ORIGIN is for the dynamic loader.
check_agent() {
	local name
	for name in $(patchelf --print-needed "$TREE/$1"); do
		is_glibc "$name" && continue
		[[ -f $TREE/lib/warpline/$name ]] || die "${1##*/} needs $name; the agent may need only libc"
		[[ $(patchelf --print-rpath "$TREE/$1") == '$ORIGIN' ]] ||
			patchelf --set-rpath '$ORIGIN' "$TREE/$1"
	done
}

glibc_needed() {
	elf_files "$TREE" | xargs -d '\n' readelf --version-info |
		sed -n 's/.*Name: GLIBC_\([0-9.]\+\).*/\1/p' | sort -V | tail -n 1
}

(($# == 2 || $# == 3)) || usage_error "pack.sh takes a build folder and an output folder"
BUILD=$1
PREFIX=${3:+$(realpath "$3")}
VERSION=$(sed -n 's/^CMAKE_PROJECT_VERSION:.*=//p' "$BUILD/CMakeCache.txt")
NAME=warpline-$VERSION-linux-$(uname -m)
STAGE=$(mktemp -d)
trap 'rm -rf "$STAGE"' EXIT
TREE=$STAGE/$NAME

umask 022
mkdir -p "$2" "$TREE/share/licenses"
# Each call of dpkg-query reads every package's list of files.
OWNERS=$(dpkg-query --search '*/lib*.so*' '*/lib*.a' 2>/dev/null) || true
cmake --install "$BUILD" --prefix "$TREE" >/dev/null
mapfile -t files < <(cd "$TREE" && elf_files .)
for file in "${files[@]#./}"; do
	strip --strip-debug "$TREE/$file"
	if [[ $file =~ ^lib/warpline/[^/]*\.so$ ]]; then check_agent "$file"; else add_libraries "$file"; fi
done
for name in iberty ${PREFIX:+${PORTABLE_ARCHIVES[*]}}; do
	archive=$(host_archive "$name")
	[[ -z $archive ]] || add_licence "$archive"
done
ln -s share/doc/warpline/{README.md,LICENSE,docs} "$TREE"

GLIBC=$(glibc_needed)
[[ -z $PREFIX || $(printf '%s\n' "$GLIBC" "$PORTABLE_GLIBC" | sort -V | tail -n 1) == "$PORTABLE_GLIBC" ]] ||
	die "a library of this machine needs glibc $GLIBC: build on Debian 12, or use --native"
tar -C "$STAGE" --sort=name --owner=0 --group=0 --numeric-owner \
	-I "gzip -${WARPLINE_PACK_LEVEL:-6}" -cf "$2/$NAME.tar.gz" "$NAME"
say "packed $(du -h "$2/$NAME.tar.gz" | cut -f 1); it runs with glibc $GLIBC or newer"
echo "$2/$NAME.tar.gz"
