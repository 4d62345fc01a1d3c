package framework

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// writePlaceholderWheels writes into dir an empty wheel for each Python package that conda has put in prefix.
//
// Some agents depend on a package that PyPI has only as source, which pip may not build. A manifest gets that package
// from conda-forge, and its placeholder tells pip that the dependency is met. Letting pip see the real package would
// put the package's code on the path of a Python that runs on the host.
func writePlaceholderWheels(dir, prefix string) error {
	matches, _ := fs.Glob(os.DirFS(prefix), "lib/python3.*/site-packages/*-*.dist-info") // The pattern is well formed.
	for _, match := range matches {
		release := strings.TrimSuffix(path.Base(match), ".dist-info")
		wheel, err := emptyWheel(release)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, release+"-py3-none-any.whl"), wheel, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// emptyWheel returns a wheel with no code and no dependencies, for a release given as NAME-VERSION.
func emptyWheel(release string) ([]byte, error) {
	name, version, _ := strings.Cut(release, "-")
	var wheel bytes.Buffer
	archive := zip.NewWriter(&wheel)
	for file, text := range map[string]string{
		"METADATA": fmt.Sprintf("Metadata-Version: 2.1\nName: %s\nVersion: %s\n", name, version),
		"WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"RECORD":   "",
	} {
		entry, err := archive.Create(release + ".dist-info/" + file)
		if err != nil {
			return nil, err
		}
		if _, err := entry.Write([]byte(text)); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return wheel.Bytes(), err
}
