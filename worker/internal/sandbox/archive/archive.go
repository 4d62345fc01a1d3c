// Package archive makes the tar archives that fill layers and carry build contexts.
//
// An archive is written while it is being read, so it is never whole in memory. The caller must close it.
package archive

import (
	"archive/tar"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/taskfile"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// fixedTime stamps every file of a build context, so that a build cache recognises the files.
var fixedTime = time.Unix(1e9, 0)

func Files(files []*pb.File) io.ReadCloser {
	return stream(func(w *tar.Writer) error {
		for _, file := range files {
			if err := addFile(w, file); err != nil {
				return err
			}
		}
		return nil
	})
}

// Dir returns an archive of the contents of a local folder. Links and modes are kept, and root owns every file.
func Dir(dir string) io.ReadCloser {
	return stream(func(w *tar.Writer) error {
		return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || name == "." {
				return err
			}
			return addLocalFile(w, name, filepath.Join(dir, name), entry)
		})
	})
}

func stream(addAll func(*tar.Writer) error) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		w := tar.NewWriter(writer)
		if err := addAll(w); err != nil {
			writer.CloseWithError(err)
			return
		}
		writer.CloseWithError(w.Close())
	}()
	return reader
}

func addFile(w *tar.Writer, file *pb.File) error {
	content, size, err := taskfile.Open(file)
	if err != nil {
		return err
	}
	header := &tar.Header{Name: file.GetPath(), Mode: 0o644, ModTime: fixedTime}
	switch {
	case file.GetDir():
		header.Typeflag = tar.TypeDir
		header.Mode = 0o755
	case file.GetLink() != "":
		header.Typeflag = tar.TypeSymlink
		header.Linkname = file.GetLink()
	default:
		header.Size = size
	}
	if file.GetMode() != 0 {
		header.Mode = int64(file.GetMode())
	}
	err = w.WriteHeader(header)
	if err != nil || header.Size == 0 {
		return err
	}
	_, err = io.Copy(w, content)
	return err
}

func addLocalFile(w *tar.Writer, name, source string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	link, _ := os.Readlink(source) // The result is empty unless source is a link.
	header, err := tar.FileInfoHeader(info, link)
	if err != nil {
		return err
	}
	header.Name = name
	header.Uid = 0
	header.Gid = 0
	header.Uname = ""
	header.Gname = ""
	// Whatever this machine's umask, every user in a sandbox may read and run what the owner may.
	ownerReadAndRun := header.Mode & 0o500
	header.Mode |= ownerReadAndRun>>3 | ownerReadAndRun>>6
	err = w.WriteHeader(header)
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}
