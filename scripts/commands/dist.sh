# shellcheck shell=bash

# shellcheck source=scripts/portable.sh
source "$ROOT/scripts/portable.sh"

main() {
	[[ $* =~ ^(--native)?$ ]] || usage_error "dist takes only --native"
	[[ $SANITIZE == OFF ]] || usage_error "a sanitized build is not for shipping"
	need_packages build dist
	local output=$BUILD/dist prefix=
	if [[ ${WARPLINE_PORTABLE:-} ]] && (($# == 0)) && ! prefix=$(portable_prefix); then
		! find_conda >/dev/null ||
			die "cannot fetch glibc $PORTABLE_GLIBC; \`./dev dist --native\` does without it"
		say "this tarball is built against this machine's glibc, so it may not run on RHEL 8." \
			"Install micromamba, mamba or conda for one that needs only glibc $PORTABLE_GLIBC."
	fi
	if [[ $prefix ]]; then
		BUILD=$BUILD/portable
		build_portable "$prefix"
	else
		build
	fi
	rm -f "$output"/*.tar.gz
	"$ROOT/scripts/pack.sh" "$BUILD" "$output" ${prefix:+"$prefix"}
}
