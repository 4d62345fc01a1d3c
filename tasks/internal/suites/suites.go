// Package suites embeds the built-in suites. Each folder here is a suite, and each folder in a suite is a native task.
// The files are part of the tasks' digests, so changing one by a byte makes stored attempts at its task run again.
package suites

import (
	"embed"
	"io/fs"
)

//go:embed all:*
var files embed.FS

// Names lists the suites.
func Names() []string { return listFolders(".") }

// TaskIDs lists the tasks in a suite.
func TaskIDs(suite string) []string { return listFolders(suite) }

func TaskFolder(suite, id string) (fs.FS, error) { return fs.Sub(files, suite+"/"+id) }

func listFolders(dir string) []string {
	entries, _ := files.ReadDir(dir) // An unknown suite is empty.
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names
}
