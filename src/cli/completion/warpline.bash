# shellcheck shell=bash
# Completion for bash. The program itself says what may come next.

_warpline() {
	# Bash splits words at = and :. `places` has the index of each whole word's first piece.
	local words=() places=() i piece glue=false
	for ((i = 1; i <= COMP_CWORD; i++)); do
		piece=${COMP_WORDS[i]}
		if ((i > 1)) && { [[ $piece == [=:] ]] || { $glue && [[ $piece ]]; }; }; then
			words[-1]+=$piece
		else
			words+=("$piece") places+=("$i")
		fi
		if [[ $piece == [=:] ]]; then glue=true; else glue=false; fi
	done

	local answer kind at word typed=$2 program=${1/#\~/$HOME}
	mapfile -t answer < <("$program" help --complete "${words[@]}" 2>/dev/null)
	read -r kind at <<<"${answer[0]-}"
	COMPREPLY=()
	for word in "${answer[@]:1}"; do
		word=${word%%$'\t'*}
		COMPREPLY+=("${word#"${words[-1]%"$typed"}"}")
	done

	if [[ $kind == program ]] && declare -F _command_offset >/dev/null; then
		_command_offset "${places[at]}"
	elif [[ $kind == commands || ($kind == program && $at == $((${#words[@]} - 1))) ]]; then
		if ((${#COMPREPLY[@]} == 0)); then
			compopt -o filenames
			mapfile -t COMPREPLY < <(compgen -c -- "$typed")
		fi
	elif [[ $kind != words ]]; then
		compopt -o default
	fi
}

complete -F _warpline warpline
