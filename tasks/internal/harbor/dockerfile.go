package harbor

import (
	"fmt"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/lib/dockerfile"
)

const dockerfilePath = "environment/Dockerfile"

// readDockerfile takes the image's user from the text of the task's Dockerfile, and warns of what a sandbox will not do.
func (l *loader) readDockerfile(text string) error {
	file, err := dockerfile.Parse(l.folder.DisplayPath(l.folder.Find(dockerfilePath)), text)
	if err != nil && l.config.Environment.Image != "" { // The task names its image, so this file is never built.
		l.warn(fmt.Sprint("the Dockerfile's USER is unknown, so the agent runs as root: ", err))
		return nil
	}
	if err != nil {
		return err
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
	return nil
}
