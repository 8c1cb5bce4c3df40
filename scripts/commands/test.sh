# shellcheck shell=bash

# shellcheck source=scripts/spare.sh
source "$ROOT/scripts/spare.sh"

# Reports go to files, so that one fails the run even where a test expects an error or never sees
# the process's status. Any user may write there, as some tests drop root.
collect_sanitizer_reports() {
	REPORTS=$(mktemp -d)
	trap 'rm -rf "$REPORTS"' EXIT
	chmod 1777 "$REPORTS"
	local options="log_path='$REPORTS/report':log_exe_name=1:exitcode=99"
	export ASAN_OPTIONS=$options:detect_stack_use_after_return=1
	export UBSAN_OPTIONS=$options:print_stacktrace=1
}

no_sanitizer_reports() {
	local reports=("$REPORTS"/*)
	[[ -e ${reports[0]} ]] || return 0
	tail -v -n +1 "${reports[@]}" >&2
	say "the sanitizers wrote ${#reports[@]} report(s)"
	return 1
}

run_ctest() {
	(cd "$BUILD" && ctest --output-on-failure --timeout 300 -j "$JOBS" "$@")
}

run_pytest() {
	"$PYTHON" -m pytest -rsfE -q -c "$ROOT/tests/pytest.ini" -o "cache_dir=$BUILD/pytest" "$@"
}

# Tests share the cores a file at a time, which keeps each file's fixtures. Many of them measure
# time, so one that fails beside others is judged on an idle machine, like those marked "alone".
run_suite() {
	local chosen='' status=0
	[[ $SANITIZE == OFF ]] || chosen=" and not once"
	run_pytest "$ROOT/tests" -m "not alone$chosen" -n "$JOBS" --dist loadfile --cache-clear \
		--durations 10 || status=$?
	if ((status == 1)); then
		say "running what failed again, with nothing beside it"
		status=0
		without_spare run_pytest "$ROOT/tests" --last-failed --last-failed-no-failures none ||
			status=1
	fi
	without_spare run_pytest "$ROOT/tests" -m "alone$chosen" || status=1
	return "$status"
}

# Either runner may find nothing under these words, but not both.
run_matching() {
	local status=0 matched=false pattern expression
	pattern=$(IFS='|' && echo "$*")
	expression=${pattern//|/ or }
	if [[ $(run_ctest -N -R "$pattern") != *"Total Tests: 0" ]]; then
		matched=true
		run_ctest -R "$pattern" || status=1
	fi
	run_pytest "$ROOT/tests" -k "$expression" || case $? in
	5) $matched || usage_error "no test matches '$expression'" ;;
	*) status=1 ;;
	esac
	return "$status"
}

main() {
	need_packages build test
	need_node_modules
	build
	find_perf
	[[ $SANITIZE == OFF ]] || collect_sanitizer_reports

	local status=0
	if (($# == 0)); then
		run_ctest --no-tests=error || status=1
		run_suite || status=1
	elif [[ $* == */* || $* == *.py* ]]; then
		run_pytest "$@" || status=$?
	elif [[ " $*" == *" -"* ]]; then
		run_pytest "$ROOT/tests" "$@" || status=$?
	else
		run_matching "$@" || status=1
	fi
	[[ $SANITIZE == OFF ]] || no_sanitizer_reports || status=1
	return "$status"
}
