# shellcheck shell=bash
# Configures and builds $BUILD.

# Runs CMake only when the options differ from the last time; Ninja notices every other change.
configure() {
	local headers cuda=OFF tests=OFF stamp=$BUILD/dev-options
	headers=$(cuda_headers)
	[[ -z $headers ]] || cuda=ON
	! pkg-config --exists cmocka || tests=ON
	local options=(-G Ninja "-DWARPLINE_SANITIZE=$SANITIZE" "-DWARPLINE_TESTS=$tests"
		"-DWARPLINE_CUDA=$cuda" "-DWARPLINE_CUDA_INCLUDE=$headers" "${CONFIGURE_OPTIONS[@]}")
	# clang has one runtime for both sanitizers; gcc's UBSan ignores log_path beside ASan.
	[[ $SANITIZE == OFF ]] || local -x CC=clang

	[[ -f $BUILD/build.ninja && -f $stamp && $(<"$stamp") == "${options[*]}" ]] && return
	cmake -S "$ROOT" -B "$BUILD" --no-warn-unused-cli "${options[@]}" >/dev/null || return
	echo "${options[*]}" >"$stamp"
}

# Ubuntu 22.04 packages Zydis 3, whose interface would fail the build with a page of errors.
refuse_old_zydis() {
	local header
	header=$("${CC:-cc}" -E -include Zydis/Decoder.h - </dev/null 2>/dev/null) || return 0
	[[ $header == *ZydisDecoderDecodeFull* ]] ||
		die "this Zydis is older than version 4; install a newer one in /usr/local"
}

# build [TARGET...]
build() {
	refuse_old_zydis
	configure
	ninja -C "$BUILD" -j "$JOBS" "$@" >&2
}
