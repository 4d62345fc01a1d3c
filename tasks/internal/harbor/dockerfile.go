package harbor

import (
	"fmt"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/lib/dockerfile"
)

// readDockerfile takes the image's user from the task's Dockerfile, and warns of what a sandbox will not do. An empty file
// counts as none.
func (l *loader) readDockerfile() (found bool, err error) {
	name := l.folder.Find("environment/Dockerfile")
	if name == "" {
		return false, nil
	}
	data, err := l.folder.Bytes(name)
	if err != nil || len(data) == 0 {
		return false, err
	}
	file, err := dockerfile.Parse(l.folder.DisplayPath(name), data)
	if err != nil { // The file may never be built. If it is to be, BuildContext refuses it.
		l.warn(fmt.Sprint("the Dockerfile's USER is unknown, so the agent runs as root: ", err))
		return true, nil
	}
	settings := file.Settings()
	if settings.HasEntrypoint {
		l.warn("the image's ENTRYPOINT is not run, so whatever it would start is missing")
	}
	if strings.Contains(settings.User, "$") {
		l.warn("the Dockerfile's USER is a variable, so the agent runs as root")
	} else {
		l.imageUser = settings.User
	}
	return true, nil
}
