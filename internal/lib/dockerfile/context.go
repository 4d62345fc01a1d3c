package dockerfile

import (
	"path"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/lib/taskfile"
	"github.com/gauntlet-grid/gauntlet/internal/lib/utf8text"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// Name is the path of the Dockerfile in a build context.
const Name = "Dockerfile"

// maxLinks is how many symbolic links may lead to a Dockerfile or an ignore file.
const maxLinks = 8

// FromContext parses the Dockerfile of a build context. displayPath is that file's path as the user knows it.
func FromContext(displayPath string, files []*pb.File) (*File, error) {
	index := indexOf(files, Name)
	if index < 0 {
		return nil, textfile.Errorf(displayPath, 0, "is not in the build context")
	}
	text, err := readText(displayPath, files, files[index])
	if err != nil {
		return nil, err
	}
	return Parse(displayPath, text)
}

// WithoutIgnored returns the files of a build context that its ignore file lets a build see.
func WithoutIgnored(files []*pb.File) ([]*pb.File, error) {
	ignore, err := ignoreOf(files)
	if err != nil || ignore == nil {
		return files, err
	}
	return slices.DeleteFunc(slices.Clone(files), func(file *pb.File) bool { return ignore.Matches(file.GetPath()) }), nil
}

// ignoreOf returns nil if the context has no ignore file.
func ignoreOf(files []*pb.File) (*Ignore, error) {
	for _, name := range IgnoreNames {
		index := indexOf(files, name)
		if index < 0 {
			index = slices.IndexFunc(files, func(file *pb.File) bool { return strings.EqualFold(file.GetPath(), name) })
		}
		if index < 0 {
			continue
		}
		text, err := readText(name, files, files[index])
		if err != nil {
			return nil, err
		}
		return ParseIgnore(name, text)
	}
	return nil, nil
}

func indexOf(files []*pb.File, name string) int {
	return slices.IndexFunc(files, func(file *pb.File) bool { return file.GetPath() == name })
}

// readText returns the text of one of the files, and follows links to the others.
func readText(displayPath string, files []*pb.File, file *pb.File) (string, error) {
	for links := 0; file.GetLink() != ""; links++ {
		index := indexOf(files, path.Join(path.Dir(file.GetPath()), file.GetLink()))
		if index < 0 || links == maxLinks {
			return "", textfile.Errorf(displayPath, 0, "is a symlink that leads to no file of the build context")
		}
		file = files[index]
	}
	if file.GetDir() {
		return "", textfile.Errorf(displayPath, 0, "is not a regular file")
	}
	data, err := taskfile.Read(file, maxSize+1)
	if err != nil {
		return "", textfile.Wrap(displayPath, err)
	}
	if len(data) > maxSize {
		return "", textfile.Errorf(displayPath, 0, "is larger than the limit of %s", textfile.Size(maxSize))
	}
	return utf8text.Decode(displayPath, data)
}
