# shellcheck shell=bash

# shellcheck source=scripts/aarch64.sh
source "$ROOT/scripts/aarch64.sh"

# The tests of the code that depends on the CPU. QEMU cannot run the others quickly, or at all.
CROSS_TESTS='^(unwind_|symbols_|record_symbolizer|analysis_opcode)'

main() {
	[[ $* =~ ^(--build-only)?$ ]] || usage_error "cross takes only --build-only"
	need_packages build cross
	local sysroot headers cuda=OFF folder=$BUILD-aarch64
	sysroot=$(aarch64_sysroot)
	headers=$(cuda_headers)
	[[ -z $headers ]] || cuda=ON
	# CMake keeps the paths of the libraries that it has found.
	grep -sqF "=$sysroot" "$folder/CMakeCache.txt" || rm -f "$folder/CMakeCache.txt"
	cmake -S "$ROOT" -B "$folder" -G Ninja --no-warn-unused-cli -DCMAKE_BUILD_TYPE=None \
		"-DCMAKE_TOOLCHAIN_FILE=$ROOT/cmake/aarch64.cmake" "-DAARCH64_ROOT=$sysroot" \
		"-DWARPLINE_CUDA=$cuda" "-DWARPLINE_CUDA_INCLUDE=$headers" >/dev/null
	ninja -C "$folder" -j "$JOBS" -k 0 >&2
	(($# == 0)) || return 0
	(cd "$folder" && ctest --output-on-failure --no-tests=error --timeout 300 -j "$JOBS" -R "$CROSS_TESTS")
	local -x WARPLINE_AARCH64_BUILD=$folder WARPLINE_AARCH64_ROOT=$sysroot
	local pytest=("$PYTHON" -m pytest -rsfE -q -c "$ROOT/tests/pytest.ini"
		-o "cache_dir=$folder/pytest" "$ROOT/tests/cross")
	# Samples in QEMU are coarse, so a test that fails gets one more run, as in `./dev test`.
	"${pytest[@]}" --cache-clear || "${pytest[@]}" --last-failed
}
