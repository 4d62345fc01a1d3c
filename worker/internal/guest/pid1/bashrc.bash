# An interactive bash runs this, since most .bashrc files return early in any other. It prints each exported variable
# and then the functions, with a NUL after each and an empty entry between the two kinds.
exec 97>&1 >/dev/null 2>&1
__report() {
	set +aeux
	trap - EXIT
	# A session's own script relies on these builtins.
	unset -f builtin command declare eval exit printf __report
	local __name IFS=$'\n'
	for __name in $(compgen -e); do
		printf '%s=%s\0' "$__name" "${!__name}"
	done
	printf '\0'
	declare -f
	printf '\0'
} >&97
# A file that calls exit keeps what it had set by then. One that calls exec, to start another shell, goes on instead.
trap __report EXIT
enable -n exec
unset HISTFILE
{
	[ ! -r /etc/bash.bashrc ] || . /etc/bash.bashrc
	[ ! -r ~/.bashrc ] || . ~/.bashrc
	\__report
}
