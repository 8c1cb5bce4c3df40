# shellcheck shell=bash
# Builds against glibc 2.28, that of RHEL 8, with this machine's compiler. conda-forge has that
# glibc, and builds of most libraries that need no newer one. Any other library is this machine's.

PORTABLE_GLIBC=2.28
PORTABLE_PACKAGES=("sysroot_linux-$(uname -m | sed s/x86_64/64/)=$PORTABLE_GLIBC"
	elfutils jansson libdeflate liblzma-devel libmicrohttpd libsqlite lz4-c nettle xxhash yajl zlib zstd)
# This machine's builds of these need a newer glibc, so their archives are linked, each with those
# that it needs. conda-forge's libedit would not find the terminal's description on other machines.
PORTABLE_ARCHIVES=("edit tinfo bsd md" open-trace-format2)

# Prints the folder that holds them, after making it if need be. Fails quietly without a conda tool.
portable_prefix() {
	local key prefix conda record
	key=$(sha256sum <<<"${PORTABLE_PACKAGES[*]}" | cut -c1-12)
	prefix=${XDG_CACHE_HOME:-$HOME/.cache}/warpline/glibc-$PORTABLE_GLIBC-$key
	if [[ ! -e $prefix/licenses/complete ]]; then
		conda=$(find_conda) || return
		say "fetching glibc $PORTABLE_GLIBC and the libraries from conda-forge into $prefix"
		rm -rf "$prefix"
		conda_create "$conda" "$prefix" "${PORTABLE_PACKAGES[@]}" || return
		# The licences lie in the tool's cache, which may be emptied.
		for record in "$prefix"/conda-meta/*.json; do
			mkdir -p "$prefix/licenses/${record##*/}"
			cp -rT "$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$record")/info/licenses" \
				"$prefix/licenses/${record##*/}" 2>/dev/null || true
		done
		: >"$prefix/licenses/complete"
	fi
	echo "$prefix"
}

host_archive() {
	local path
	path=$("${CC:-cc}" "-print-file-name=lib$1.a")
	[[ $path != /* ]] || realpath "$path"
}

# borrow_from_host FOLDER SYSROOT: what must come before conda-forge's, whose kernel headers are too
# old, and whose iconv is not glibc's.
borrow_from_host() {
	local name names archives multiarch
	multiarch=$("${CC:-cc}" -print-multiarch)
	mkdir -p "$1/include" "$1/lib"
	for name in /usr/include/{linux,asm-generic,"$multiarch/asm",histedit.h} "$2/usr/include/iconv.h"; do
		ln -sfn "$name" "$1/include/${name##*/}"
	done
	for names in "${PORTABLE_ARCHIVES[@]}"; do
		mapfile -t archives < <(for name in $names; do host_archive "$name"; done)
		name=$1/lib/lib${names%% *}
		[[ ${archives[*]} && ! -e $name.so ]] || continue
		# As one object, its private names can be kept from clashing with ours.
		ld -r -o "$name.o" --whole-archive "${archives[0]}"
		objcopy --localize-hidden "$name.o"
		echo "GROUP(\"$name.o\" ${archives[*]:1})" >"$name.so"
	done
}

# configure_portable PREFIX: sets $BUILD up for it.
configure_portable() {
	local sysroot host=$BUILD/host
	sysroot=$(echo "$1"/*-conda-linux-gnu/sysroot)
	# CMake keeps the paths of the libraries that it has found.
	grep -sqF "$1" "$BUILD/CMakeCache.txt" || rm -rf "$BUILD"
	borrow_from_host "$host" "$sysroot"
	local flags="--sysroot='$sysroot' -B'$sysroot/usr/lib64' -isystem '$host/include'"
	flags+=" -isystem '$1/include' -idirafter /usr/include"
	flags+=" -idirafter /usr/include/$("${CC:-cc}" -print-multiarch)"
	# In this glibc, threads, dlopen() and timers are libraries of their own.
	local libraries="-L'$sysroot/usr/lib64' -Wl,-rpath-link,'$1/lib:$sysroot/lib64'"
	libraries+=" -Wl,--push-state,--as-needed -lpthread -ldl -lrt -lutil -Wl,--pop-state"
	# shellcheck disable=SC2034 # configure() reads it.
	CONFIGURE_OPTIONS=(-DWARPLINE_TESTS=OFF -DWARPLINE_LINES_ONLY=ON "-DCMAKE_C_FLAGS=$flags"
		"-DCMAKE_C_STANDARD_LIBRARIES=$libraries" "-DCMAKE_PREFIX_PATH=$1"
		"-DCMAKE_LIBRARY_PATH=$sysroot/usr/lib64")
	# CMake would take the folders that pkg-config names.
	[[ ! -e $host/lib/libedit.so ]] || CONFIGURE_OPTIONS+=("-Dpkgcfg_lib_LIBEDIT_edit=$host/lib/libedit.so")
	[[ ! -e $host/lib/libopen-trace-format2.so ]] ||
		CONFIGURE_OPTIONS+=("-Dpkgcfg_lib_OTF2_open-trace-format2=$host/lib/libopen-trace-format2.so")
	configure
}

# Compiles nothing, but finds every use of what the old headers do not declare.
check_portable() {
	ninja -C "$BUILD" build.ninja >/dev/null
	ninja -C "$BUILD" -t commands warpline-all | grep -F -- ' -MD ' | grep -v '/assets\.c$' |
		sed 's/^ccache //; s/ -MD .* -c / -fsyntax-only /' |
		(cd "$BUILD" && xargs -d '\n' -n 1 -P "$JOBS" sh -c) ||
		die "this does not compile against glibc $PORTABLE_GLIBC"
	say "all that is installed compiles against glibc $PORTABLE_GLIBC"
}
