# shellcheck shell=bash

# shellcheck source=scripts/portable.sh
source "$ROOT/scripts/portable.sh"

main() {
	[[ $* =~ ^(--native|--check)?$ ]] || usage_error "dist takes only --native or --check"
	[[ $SANITIZE == OFF ]] || usage_error "a sanitized build is not for shipping"
	need_packages build dist
	local output=$BUILD/dist prefix=
	if [[ $* != --native ]] && ! prefix=$(portable_prefix); then
		! find_conda >/dev/null ||
			die "cannot fetch glibc $PORTABLE_GLIBC; \`./dev dist --native\` does without it"
		say "there is no micromamba, mamba or conda to fetch glibc $PORTABLE_GLIBC with"
		if [[ $* == --check ]]; then
			say "skipped: nothing was checked"
			return
		fi
		say "the tarball is built against this machine's glibc, so it may not run on RHEL 8"
	fi
	if [[ $prefix ]]; then
		BUILD=$BUILD/portable
		configure_portable "$prefix"
	fi
	if [[ $* == --check ]]; then
		check_portable
		return
	fi
	build ${prefix:+warpline-all}
	rm -f "$output"/*.tar.gz
	"$ROOT/scripts/pack.sh" "$BUILD" "$output" ${prefix:+"$prefix"}
}
