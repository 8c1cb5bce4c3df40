# shellcheck shell=bash

main() {
	(($# == 0)) || usage_error "deb takes no arguments"
	[[ $SANITIZE == OFF ]] || usage_error "a sanitized build is not for shipping"
	command -v dpkg-deb >/dev/null || die "a .deb is built on Debian or Ubuntu; try ./dev dist"
	need_packages build deb
	build warpline-all
	rm -f "$BUILD"/dist/*.deb
	"$ROOT/scripts/pack_deb.sh" "$BUILD" "$BUILD/dist"
}
