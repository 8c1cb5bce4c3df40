#!/usr/bin/env bash
# Tries Warpline as a new user would, on a Debian 12 that has only sudo and git. Run it as root.
#
#   clean_root.sh FOLDER demo          ./dev demo in a clone; then install it, and pack a .deb
#   clean_root.sh FOLDER package       install that .deb, and profile with it
#   clean_root.sh FOLDER test [ARG...] ./dev test in a clone
#
# Each has a new root of its own in FOLDER, and clones this checkout's last commit. With AGAIN=1 it
# goes on in its earlier root.
set -euo pipefail

CHECKOUT=$(git -C "$(dirname "${BASH_SOURCE[0]}")" rev-parse --show-toplevel)
if (($# < 2)) || [[ ! $2 =~ ^(demo|package|test)$ ]]; then
	echo "usage: $0 FOLDER demo|package|test [ARGUMENT...]" >&2
	exit 2
fi
FOLDER=$(realpath -m "$1")
STEP=$2
TREE=$FOLDER/$STEP
shift 2

# inside USER SCRIPT [ARGUMENT...]. In a chroot, the kernel would refuse user namespaces.
# shellcheck disable=SC2016 # The inner shells expand these.
inside() {
	unshare --mount --propagation private bash -euc '
		mount --bind "$0" "$0" && cd "$0"
		for name in dev proc sys; do mount --rbind "/$name" "$name"; done
		pivot_root . mnt && umount -l /mnt
		exec /usr/bin/env -i LANG=C.UTF-8 TERM=dumb /usr/sbin/runuser -l "$1" -- \
			-c "set -eux; $2" - "${@:3}"' "$TREE" "$@"
}

make_base() {
	local TREE=$FOLDER/unfinished
	rm -rf "$TREE"
	mkdir -p "$TREE"
	debootstrap --variant=minbase --include=sudo,git,ca-certificates bookworm "$TREE" \
		${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >"$FOLDER/debootstrap.log"
	# It reaches the network as this machine does, and starts no service.
	cp -L /etc/hosts /etc/resolv.conf "$TREE/etc"
	cp -rT /usr/local/share/ca-certificates "$TREE/usr/local/share/ca-certificates"
	install /dev/stdin "$TREE/usr/sbin/policy-rc.d" <<<$'#!/bin/sh\nexit 101'
	echo force-unsafe-io >"$TREE/etc/dpkg/dpkg.cfg.d/quick"
	echo 'newcomer ALL=(ALL) NOPASSWD: ALL' >"$TREE/etc/sudoers.d/newcomer"
	inside root 'update-ca-certificates; useradd -m -s /bin/bash newcomer; apt-get clean'
	mv "$TREE" "$FOLDER/base"
}

clone() {
	git init -q --bare -b main "$TREE/srv/warpline.git"
	git -c safe.directory='*' -C "$TREE/srv/warpline.git" fetch -q "$CHECKOUT" +HEAD:main
	inside root 'git config --system safe.directory "*"'
	inside newcomer '[ -d warpline ] || git clone -q file:///srv/warpline.git
		cd warpline && git fetch -q && git reset -q --hard origin/main'
}

# shellcheck disable=SC2016 # The newcomer's shell expands these.
MAIN_JOB='cd "$(mktemp -d)"
	warpline sh -c "head -c 300000000 /dev/zero | sha256sum" 2>&1 | tee page
	grep -q "Where the time went" page
	warpline report --json | grep -q "\"complete\": *true"
	test "$(warpline query "SELECT count(*) FROM samples" | tail -n 1)" -gt 20
	warpline report --html page.html && test -s page.html
	timeout 10 warpline view --no-open | grep http://'

[[ -d $FOLDER/base ]] || make_base
if [[ ! ${AGAIN:-} || ! -d $TREE ]]; then
	rm -rf "$TREE"
	cp -a "$FOLDER/base" "$TREE"
fi

# shellcheck disable=SC2016
case $STEP in
demo)
	clone
	inside newcomer 'set -o pipefail; cd warpline; ./dev demo | tee ~/demo; grep -q cross_out ~/demo
		./dev deb; cmake --install build --prefix ~/.local >/dev/null'
	cp "$TREE"/home/newcomer/warpline/build/dist/*.deb "$FOLDER/warpline.deb"
	# A new login has ~/.local/bin on its PATH.
	inside newcomer 'mv warpline away; trap "mv ~/away ~/warpline" EXIT; '"$MAIN_JOB"
	;;
package)
	cp "$FOLDER/warpline.deb" "$TREE/srv"
	inside newcomer 'sudo apt-get -qq update
		sudo apt-get -qq install -y --no-install-recommends /srv/warpline.deb >/dev/null
		'"$MAIN_JOB"'
		sudo apt-get -qq purge -y warpline >/dev/null; test ! -e /usr/lib/warpline'
	;;
test)
	clone
	inside newcomer 'cd warpline; ./dev test "$@"' "$@"
	;;
esac
echo "clean root: $STEP works"
