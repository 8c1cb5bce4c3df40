# shellcheck shell=bash

main() {
	(($# == 0)) || usage_error "dist takes no arguments"
	[[ $SANITIZE == OFF ]] || usage_error "a sanitized build is not for shipping"
	need_packages build dist
	build
	rm -rf "$BUILD/dist"
	"$ROOT/scripts/pack.sh" "$BUILD" "$BUILD/dist"
}
