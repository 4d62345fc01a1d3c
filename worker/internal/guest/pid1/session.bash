exec 97>&7 98<&8 7>&- 8<&-
shopt -s expand_aliases
__session_status() { return "$1"; }
# Prints a script that restores this shell. It uses only builtins, so it works at the process limit and with no files left.
__session_save() {
	set +eux
	local __name __names IFS=$' \t\n'
	printf '\0D'
	printf -v __names '"${!%s@}" ' {a..z} {A..Z} _
	eval "__names=($__names)"
	for __name in "${__names[@]}"; do
		case $__name in
		__name | __names | _ | BASH* | COMP_* | DIRSTACK | EPOCH* | FUNCNAME | GROUPS | HISTCMD | IFS | LINENO) ;;
		PIPESTATUS | RANDOM | SECONDS | SHLVL | SRANDOM | EUID | PPID | SHELLOPTS | UID) ;;
		*) declare -p "$__name" ;;
		esac
	done
	shopt -p
	shopt -po pipefail
	declare -f
	alias -p
	umask -p
	printf 'cd %q\n\0' "$PWD"
}
trap '{ __session_save; } >&97 2>&-' EXIT
trap exit USR2
