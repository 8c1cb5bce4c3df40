# shellcheck shell=bash

main() {
	[[ $SANITIZE == OFF ]] || usage_error "a sanitized build gives no useful timings"
	if [[ " $* " != *" --help "* && " $* " != *" -h "* ]]; then
		need_packages build bench
		! command -v npm >/dev/null || need_node_modules
		build
		find_perf
	fi
	PYTHONPATH=$ROOT exec "$PYTHON" -m bench "$@"
}
