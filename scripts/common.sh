# shellcheck shell=bash
# shellcheck disable=SC2034 # The commands use these variables.
# What every command of ./dev shares. The caller sets ROOT, the checkout's absolute path.

CUDA=ON
SANITIZE=OFF
JOBS=$(nproc)
CONFIGURE_OPTIONS=()

# The distribution's own Python is the one that sees the packages that apt installed.
PYTHON=/usr/bin/python3
command -v apt-get >/dev/null || PYTHON=python3

say() {
	printf 'dev: %s\n' "$*" >&2
}

die() {
	say "$@"
	exit 1
}

usage_error() {
	say "$*; see ./dev help"
	exit 2
}

choose_build_folder() {
	local default=$ROOT/build
	[[ $SANITIZE == OFF ]] || default=$ROOT/build-sanitize
	BUILD=$(realpath -m "${WARPLINE_BUILD:-$default}")
	export WARPLINE_BUILD=$BUILD
	! grep -sqx 'WARPLINE_SANITIZE:BOOL=ON' "$BUILD/CMakeCache.txt" || SANITIZE=ON
}

# Ubuntu's /usr/bin/perf only starts the perf of the running kernel's package, which containers and
# cloud kernels lack. Any version serves here.
find_perf() {
	perf version &>/dev/null && return
	local perf
	for perf in /usr/lib/linux-tools/*/perf; do
		[[ ! -x $perf ]] || PATH=${perf%/perf}:$PATH
	done
}

find_conda() {
	command -v micromamba || command -v mamba || command -v conda
}

# conda_create TOOL PREFIX PACKAGE...
conda_create() {
	"$1" create --yes --quiet --prefix "$2" --override-channels --channel conda-forge "${@:3}" >&2
}

# Prints the programs and shared libraries below a folder.
elf_files() {
	find "$1" -type f -exec sh -c 'printf "\177ELF" | cmp -s -n 4 - "$1"' - {} \; -print | sort
}

# shellcheck source=scripts/packages.sh
source "$ROOT/scripts/packages.sh"
# shellcheck source=scripts/cuda.sh
source "$ROOT/scripts/cuda.sh"
# shellcheck source=scripts/cmake.sh
source "$ROOT/scripts/cmake.sh"
