#compdef warpline
# Completion for zsh. The program itself says what may come next.

local -a answer choices
answer=("${(@f)$(${(Q)~words[1]} help --complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
choices=("${(@)${(@)${(@)answer[2,-1]//:/\\:}%$'\t'}/$'\t'/:}")

case $answer[1] in
words) _describe warpline choices ;;
commands) _describe command choices || _command_names -e ;;
program*)
	local -i skipped=$((${answer[1]#program } + 1))
	shift $skipped words
	((CURRENT -= skipped))
	_normal
	;;
*)
	compset -P '--[^=]#='
	_files
	;;
esac
