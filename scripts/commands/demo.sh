# shellcheck shell=bash

show_and_run() {
	printf '\n$ warpline %s\n' "$*"
	"$BUILD/bin/warpline" "$@"
}

main() {
	(($# == 0)) || usage_error "demo takes no arguments"
	need_packages build
	build warpline-all sieve
	cd "$BUILD/examples" || exit
	rm -f sieve.wl
	show_and_run record -o sieve.wl -- ./sieve
	show_and_run report sieve.wl
	show_and_run annotate sieve.wl cross_out
	printf '\nThe time goes to a division by the word size. To see it gone:\n  %q %q --fixed\n' \
		"$BUILD/bin/warpline" "$PWD/sieve"
}
