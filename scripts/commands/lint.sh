# shellcheck shell=bash

FAILED=()

# check NAME COMMAND...: a failure is noted and the other checks still run.
check() {
	local name=$1
	shift
	say "$name"
	"$@" || FAILED+=("$name")
}

all_sources() {
	local file
	git -C "$ROOT" ls-files -z --cached --others --exclude-standard |
		while IFS= read -r -d '' file; do
			[[ ! -f $ROOT/$file ]] || printf '%s\0' "$file"
		done
}

tidy_one() {
	local output folder extra=()
	! grep -q '^#include <mpi.h>' "$1" ||
		extra=("--extra-arg=-isystem$(pkg-config --variable=includedir ompi-c)")
	for folder in "$BUILD"/tidy/*; do
		[[ $folder == */0 ]] || grep -qF "/$1\"" "$folder/compile_commands.json" || continue
		output=$(clang-tidy --quiet -p "$folder" "${extra[@]}" "$1" 2>&1) && continue
		grep -Ev '^[0-9]+ (warning|error)s? .*generated\.$' <<<"$output"
		return 1
	done
}

tidy() {
	configure || return
	# Brings the compile commands up to date.
	local log file files=()
	log=$(ninja -C "$BUILD" build.ninja 2>&1) || die "$log"
	"$PYTHON" "$ROOT/scripts/tidy_commands.py" "$BUILD" "$@" || return
	for file; do
		if [[ $file =~ cuda|gpu ]] && ! grep -qF "$file" "$BUILD/compile_commands.json"; then
			say "$file is not in this build, so clang-tidy skips it"
		else
			files+=("$file")
		fi
	done
	((${#files[@]})) || return 0
	# Huge pages for its heap save clang-tidy a tenth of its time.
	local -x GLIBC_TUNABLES=glibc.malloc.hugetlb=1
	export BUILD
	export -f tidy_one
	# shellcheck disable=SC2016 # The inner shell expands it.
	printf '%s\0' "${files[@]}" | xargs -0 -n 1 -P "$JOBS" bash -c 'tidy_one "$1"' tidy
}

main() {
	local fix=false file files=()
	for file; do
		case $file in
		--fix) fix=true ;;
		-*) usage_error "lint has no option $file" ;;
		*)
			[[ -f $file ]] || usage_error "'$file' is not a file"
			files+=("$(realpath --relative-base="$ROOT" "$file")")
			;;
		esac
	done
	need_packages build lint
	cd "$ROOT" || exit
	((${#files[@]})) || mapfile -d '' files < <(all_sources)
	((${#files[@]})) || die "git lists no sources here; name the files to check"

	local formatted=() c=() layered=() shell=() scripts=() web=() js=() typed=false
	for file in "${files[@]}"; do
		case $file in
		*.c) formatted+=("$file") c+=("$file") ;;
		*.h | *.cpp | *.cu | *.cuh) formatted+=("$file") ;;
		*.sh | *.bash | dev | .ci/run) shell+=("$file") ;;
		*.py) scripts+=("$file") ;;
		*.js | *.mjs) web+=("$file") js+=("$file") ;;
		*.css) web+=("$file") ;;
		esac
		case $file in
		src/*.[ch]) layered+=("$file") ;;
		bench/*.py | scripts/*.py) typed=true ;;
		esac
	done

	if ((${#formatted[@]})); then
		! $fix || clang-format -i "${formatted[@]}"
		check clang-format clang-format --dry-run --Werror "${formatted[@]}"
	fi
	if ((${#scripts[@]})); then
		! $fix || "$PYTHON" -m black --quiet "${scripts[@]}"
		check black "$PYTHON" -m black --quiet --check --diff "${scripts[@]}"
		check flake8 "$PYTHON" -m flake8 "${scripts[@]}"
	fi
	if ((${#web[@]})); then
		need_node_modules
		! $fix || node_modules/.bin/prettier --log-level warn --write "${web[@]}"
		check prettier node_modules/.bin/prettier --log-level warn --check "${web[@]}"
	fi
	if ((${#js[@]})); then
		check eslint node_modules/.bin/eslint "${js[@]}"
		check tsc node_modules/.bin/tsc
		[[ ${js[*]} != *editors/vscode/* ]] || check tsc node_modules/.bin/tsc -p editors/vscode
	fi
	! $typed || check mypy "$PYTHON" -m mypy --cache-dir "$BUILD/mypy"
	((${#shell[@]} == 0)) || check shellcheck shellcheck "${shell[@]}"
	((${#layered[@]} == 0)) || check includes "$PYTHON" scripts/check_includes.py "${layered[@]}"
	((${#c[@]} == 0)) || check clang-tidy tidy "${c[@]}"
	((${#FAILED[@]} == 0)) || die "lint failed: ${FAILED[*]}"
}
