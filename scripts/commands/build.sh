# shellcheck shell=bash

main() {
	[[ " $*" != *" -"* ]] || usage_error "build takes only names of targets"
	need_packages build
	build "$@"
}
