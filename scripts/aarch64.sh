# shellcheck shell=bash
# Cross-building for AArch64. Debian's arm64 packages are unpacked in the cache folder, by an apt
# with lists of its own, so the machine's packages and architectures stay as they are.

# Prints the folder that holds them, after making it if need be.
aarch64_sysroot() {
	local packages key folder work
	mapfile -t packages < <(wanted_packages "$(release_names)" build arm64 |
		grep -E '^lib|-(dev|headers)$')
	key=$(cat <(release_names) <(echo "${packages[*]}") | sha256sum | cut -c1-12)
	folder=${XDG_CACHE_HOME:-$HOME/.cache}/warpline/aarch64-$key
	if [[ ! -d $folder ]]; then
		say "unpacking the arm64 libraries in $folder"
		mkdir -p "${folder%/*}"
		work=$(mktemp -d "$folder.XXXXXX")
		if unpack_arm64_packages "$work" "${packages[@]}" >&2; then
			mv -T "$work/root" "$folder"
		fi
		rm -rf "$work"
	fi
	[[ -d $folder ]] || die "cannot fetch the arm64 packages; apt's sources must carry arm64"
	echo "$folder"
}

# unpack_arm64_packages FOLDER PACKAGE...
unpack_arm64_packages() {
	local work=$1 link
	shift
	mkdir -p "$work"/{lists,archives}/partial "$work/root"
	: >"$work/status"
	local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
		-o "Dir::State=$work" -o "Dir::State::status=$work/status" -o "Dir::Cache=$work"
		-o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=true)
	"${apt[@]}" update || say "apt-get update failed; trying the lists at hand"
	"${apt[@]}" install -y --download-only --no-install-recommends "$@" || return
	printf '%s\0' "$work"/archives/*.deb |
		xargs -0 -P "$JOBS" -I {} dpkg-deb --extract {} "$work/root" || return
	# An absolute link would lead out of the folder, and Debian 13 expects /lib to be /usr/lib.
	[[ -e $work/root/lib ]] || ln -s usr/lib "$work/root/lib"
	while IFS= read -r -d '' link; do
		ln -sfnr "$work/root$(readlink "$link")" "$link"
	done < <(find "$work/root" -type l -lname '/*' -print0)
}
