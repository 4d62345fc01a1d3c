# Lists the packages of an image with their versions, in any order. An image has only some of these programs.
exec 2>/dev/null

dpkg-query -W -f '${Package} ${Version}\n'
apk info -v
rpm -qa
busybox | head -n 1

# Python, conda and Ruby put a package's version in a file's name, and Node puts it in package.json. The folders that are
# passed over belong to the system's packages.
find / -xdev -maxdepth 9 \
	\( -path /usr/share -o -path /usr/include -o -path /usr/lib -o -path /var -o -name .git -o -name .cache \) -prune \
	-o \( -path '*/site-packages/*' -o -path '*/dist-packages/*' -o -path '*/conda-meta/*' -o -name '*.gemspec' \) -prune -print \
	-o -name node_modules -prune -exec sh -c 'grep -H \"version\" "$1"/*/package.json "$1"/@*/*/package.json' sh {} \;

exit 0
