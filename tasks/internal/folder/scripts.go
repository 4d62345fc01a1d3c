package folder

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"path"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

	"github.com/gauntlet-grid/gauntlet/internal/lib/taskfile"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

var byteOrderMark = []byte("\ufeff")

// Scripts is Tree for a folder of programs. It makes each script executable, and removes the byte order mark and the
// CRLF line ends that a Windows editor adds, since no shell would run such a script.
func (f *Folder) Scripts(dir, prefix string) ([]*pb.File, error) {
	files, err := f.Tree(dir, prefix)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if err := repairIfScript(file); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// repairIfScript reads a whole file into memory only if the file is a script that needs changing.
func repairIfScript(file *pb.File) error {
	content, size, err := taskfile.Open(file)
	if err != nil {
		return err
	}
	start, err := taskfile.Read(file, int64(len("\ufeff#!")))
	if err != nil || !hasShebang(bytes.TrimPrefix(start, byteOrderMark)) && path.Ext(file.Path) != ".sh" {
		return err
	}
	validated := bufio.NewReader(transform.NewReader(content, encoding.UTF8Validator))
	firstLine, err := validated.ReadBytes('\n')
	if err == nil {
		_, err = io.Copy(io.Discard, validated)
	}
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		return nil // The file has binary data, which any repair could damage.
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}

	file.Mode = ModeExecutable
	usesCRLF := bytes.HasSuffix(bytes.TrimSuffix(firstLine, []byte("\n")), []byte("\r"))
	if !usesCRLF && !bytes.HasPrefix(start, byteOrderMark) {
		return nil
	}
	text, err := taskfile.Read(file, size)
	if usesCRLF {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	}
	file.Content = bytes.TrimPrefix(text, byteOrderMark)
	return err
}

func hasShebang(content []byte) bool {
	return bytes.HasPrefix(content, []byte("#!"))
}
