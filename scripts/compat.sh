#!/usr/bin/env bash
# Checks the protobuf and Go APIs against the latest release. The tests in test/compat check the rest of it.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$(scripts/tools.sh)
release=$(scripts/released.sh)
module=$(go list -m)
status=0

if ! "$tools/buf" breaking --against "$release/src"; then
	echo "These changes to proto/ break programs or stored data of the release." >&2
	status=1
fi

# The format of this file depends on the versions of both Go and apidiff.
released_api=$release/api-$(go env GOVERSION)-$(basename "$(dirname "$tools")")
if [ ! -f "$released_api" ]; then
	(cd "$release/src" && "$tools/apidiff" -m -w "$released_api.$$" "$module")
	mv "$released_api.$$" "$released_api"
fi

# apidiff exits with 0 whatever it finds, and names on stderr each internal package that it leaves out.
changes=$("$tools/apidiff" -m "$released_api" "$module" 2> >(grep -v '^Ignoring internal package' >&2))

incompatible=$(sed -n '/^Compatible changes:/q; /^- /p' <<<"$changes")
if [ -n "$incompatible" ]; then
	echo "$incompatible" >&2
	echo "These changes break Go programs written against the release. A new slice or map field can do so too, since" \
		"its struct can then no longer be compared with ==." >&2
	status=1
fi

added_to_shared=$(grep -E "^- (\./shared/|package $module/shared/).*: added" <<<"$changes" || true)
if [ -n "$added_to_shared" ]; then
	echo "$added_to_shared" >&2
	echo "shared/ is frozen and gains no exported names. Put new code that several parts need in internal/lib/." >&2
	status=1
fi
exit $status
