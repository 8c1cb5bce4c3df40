# shellcheck shell=bash
# Installs what scripts/packages.txt lists.

# Prints the names that this release goes by in packages.txt.
release_names() (
	# shellcheck source=/dev/null
	[[ ! -r /etc/os-release ]] || source /etc/os-release
	echo "${UBUNTU_CODENAME:+ubuntu} ${UBUNTU_CODENAME:-${VERSION_CODENAME:-}}"
)

# wanted_packages RELEASE_NAMES GROUP...
wanted_packages() {
	local release=" $1 " groups package details detail group
	shift
	while read -r groups package details; do
		for detail in $details; do
			case $detail in
			@*) ! command -v "${detail#@}" >/dev/null || continue 2 ;;
			*=*) [[ $release != *" ${detail%%=*} "* ]] || package=${detail#*=} ;;
			esac
		done
		for group; do
			[[ ,$groups, != *,$group,* ]] || echo "$package"
		done
	done < <(grep -v '^#' "$ROOT/scripts/packages.txt") | LC_ALL=C sort -u
}

# Provided names count too: that is how a library renamed to NAMEt64 is found.
installed_packages() {
	dpkg-query --show --showformat '${db:Status-Status} ${Package}, ${Provides}\n' |
		sed -n 's/^installed //p' | tr ',' '\n' | awk 'NF { print $1 }' | LC_ALL=C sort -u
}

# need_packages GROUP...
need_packages() {
	local wanted missing
	[[ $SANITIZE == OFF ]] || set -- "$@" sanitize
	wanted=$(wanted_packages "$(release_names)" "$@")
	if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
		say "this is not Debian or Ubuntu, so nothing is installed for you." \
			"You need the equivalents of: ${wanted//$'\n'/ }"
		return
	fi
	[[ $wanted ]] || return 0
	mapfile -t missing < <(LC_ALL=C comm -23 <(echo "$wanted") <(installed_packages))
	((${#missing[@]})) || return 0

	local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
	if [[ $(id -u) != 0 ]]; then
		command -v sudo >/dev/null ||
			die "there is no sudo; as root, run: apt-get install ${missing[*]}"
		apt=(sudo "${apt[@]}")
	fi
	say "installing ${missing[*]}"
	# One broken third-party source fails the update, and need not fail the installation.
	"${apt[@]}" update >&2 || say "apt-get update failed; trying the lists at hand"
	"${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2 ||
		die "cannot install ${missing[*]}"
}

# The tools of package.json, which check the viewer's page.
need_node_modules() {
	local stamp=$ROOT/node_modules/.installed-lock.json
	! cmp -s "$ROOT/package-lock.json" "$stamp" || return 0
	say "installing the tools of package.json"
	(cd "$ROOT" && npm ci --ignore-scripts --no-audit --no-fund >&2) || die "npm ci failed"
	cp "$ROOT/package-lock.json" "$stamp"
}
