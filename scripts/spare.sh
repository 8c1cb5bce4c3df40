# shellcheck shell=bash
# Runs commands in the background, one after another, on the time that nothing else wants.

# spare_start COMMAND...: each is one line of shell. WARPLINE_SPARE_GROUP is their process group.
spare_start() {
	SPARE_LOGS=$(mktemp -d)
	SPARE_COMMANDS=("$@")
	set -m
	(
		set +m
		chrt --idle --pid 0 "$BASHPID" || renice -n 19 -p "$BASHPID" >/dev/null
		for i in "${!SPARE_COMMANDS[@]}"; do
			status=0
			bash -c "${SPARE_COMMANDS[i]}" &>"$SPARE_LOGS/$i" || status=$?
			echo "$status" >"$SPARE_LOGS/$i.status"
		done
	) </dev/null &
	set +m
	export WARPLINE_SPARE_GROUP=$!
	disown
	trap spare_stop EXIT
}

spare_stop() {
	local signal
	for signal in TERM CONT; do
		kill "-$signal" -- "-$WARPLINE_SPARE_GROUP" 2>/dev/null || true
	done
	rm -rf "$SPARE_LOGS"
}

# spare_finish COMMAND: waits for it, prints its output, and returns its status.
spare_finish() {
	local i
	for i in "${!SPARE_COMMANDS[@]}"; do
		[[ ${SPARE_COMMANDS[i]} == "$1" ]] || continue
		while [[ ! -s $SPARE_LOGS/$i.status ]] && kill -0 "$WARPLINE_SPARE_GROUP" 2>/dev/null; do
			sleep 0.2
		done
		cat "$SPARE_LOGS/$i"
		[[ -s $SPARE_LOGS/$i.status ]] && return "$(<"$SPARE_LOGS/$i.status")"
	done
	echo "'$1' did not run to its end" >&2
	return 1
}

# without_spare COMMAND...: runs it while the background commands, if there are any, stand still.
without_spare() {
	local status=0 group=${WARPLINE_SPARE_GROUP:-}
	[[ -z $group ]] || kill -STOP -- "-$group" 2>/dev/null || group=
	"$@" || status=$?
	[[ -z $group ]] || kill -CONT -- "-$group"
	return "$status"
}
