package creds_test

import (
	"go/build"
	"strings"
	"testing"
)

// Programs on Windows import this package, and renameio has no functions there.
func TestThePackageDoesNotImportRenameio(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range pkg.Imports {
		if strings.Contains(path, "renameio") {
			t.Errorf("the package imports %s", path)
		}
	}
}
