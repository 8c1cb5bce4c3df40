# shellcheck shell=bash

# fuzz NAME [SECONDS] [LIBFUZZER_OPTION...]. What it learns stays in build-fuzz/corpus/NAME.
main() {
	need_packages build test sanitize
	BUILD=$ROOT/build-fuzz
	[[ -f $BUILD/build.ninja ]] || CC=clang cmake -S "$ROOT" -B "$BUILD" -G Ninja \
		-DWARPLINE_SANITIZE=ON -DWARPLINE_FUZZ=ON -DWARPLINE_CUDA=OFF >/dev/null
	ninja -C "$BUILD" -j "$JOBS" fuzzer >&2
	local fuzzer=$BUILD/tests/fuzzer name=${1:-} seconds=${2:-60} names
	names=$("$fuzzer" | sort)
	grep -qxF -- "$name" <<<"$names" || usage_error "fuzz takes one of: ${names//$'\n'/ }"
	[[ $seconds =~ ^[1-9][0-9]*$ ]] || usage_error "fuzz takes a number of seconds after the name"
	shift "$(($# < 2 ? $# : 2))"

	local corpus=$BUILD/corpus/$name
	mkdir -p "$corpus"
	"$fuzzer" "$name" seeds "$corpus"
	WARPLINE_FUZZ_TARGET=$name UBSAN_OPTIONS=print_stacktrace=1 \
		ASAN_OPTIONS=allocator_may_return_null=1 "$fuzzer" -max_total_time="$seconds" \
		-timeout=20 -rss_limit_mb=4096 -artifact_prefix="$BUILD/$name-" "$@" "$corpus" ||
		die "once that is mended, keep the input in tests/fixtures/fuzz/$name/"
}
