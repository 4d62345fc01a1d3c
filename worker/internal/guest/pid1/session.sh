__session_status() { return "$1"; }
# Prints a script that restores this shell. It uses only builtins, so it works at the process limit and with no files left.
__session_save() {
	set +eux
	unset LINENO RANDOM FUNCNAME
	printf '\0D'
	set
	export -p
	printf 'umask '
	umask
	printf 'cd "$PWD"\n\0'
}
trap '{ __session_save; } >&7 2>&-' EXIT
trap exit USR2
