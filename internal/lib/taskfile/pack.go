package taskfile

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/internal/lib/spill"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/bundle"
)

// Numbers of the fields in task.proto that lead to a file's content.
const (
	taskImage      protowire.Number = 3
	taskReference  protowire.Number = 9
	taskFiles      protowire.Number = 14
	taskCheckFiles protowire.Number = 15
	imageContext   protowire.Number = 2
	referenceFiles protowire.Number = 3
	fileContent    protowire.Number = 2
)

// fileList is one of the lists of a task whose files may be on disk.
type fileList struct {
	// fields are the numbers of the fields that lead from the task to the list.
	fields []protowire.Number
	files  *[]*pb.File
}

func fileLists(task *pb.Task) []fileList {
	lists := []fileList{
		{fields: []protowire.Number{taskFiles}, files: &task.Files},
		{fields: []protowire.Number{taskCheckFiles}, files: &task.CheckFiles},
	}
	if task.Image != nil {
		lists = append(lists, fileList{fields: []protowire.Number{taskImage, imageContext}, files: &task.Image.Context})
	}
	if task.Reference != nil {
		lists = append(lists, fileList{fields: []protowire.Number{taskReference, referenceFiles}, files: &task.Reference.Files})
	}
	return lists
}

func (l fileList) anyOnDisk() bool {
	return slices.ContainsFunc(*l.files, func(file *pb.File) bool { return bytes.HasPrefix(file.Content, referencePrefix) })
}

// Pack is bundle.Pack for a task whose files may be on disk. If any is, the bundle is appended to overflow.
func Pack(task *pb.Task, overflow *spill.Buffer) (address string, packed *io.SectionReader, err error) {
	if !slices.ContainsFunc(fileLists(task), fileList.anyOnDisk) {
		address, data, err := bundle.Pack(task)
		return address, spill.InMemory(data), err
	}
	hash := sha256.New()
	var rawSize int64
	packed, err = overflow.Append(func(to io.Writer) error {
		compressor, err := zstd.NewWriter(io.MultiWriter(to, hash),
			zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
		if err != nil {
			return err
		}
		// The wrapper hides the compressor's ReadFrom from io.Copy, since that method would end a block for each small file.
		rawSize, err = writeTask(struct{ io.Writer }{compressor}, task)
		if err != nil {
			return err
		}
		return compressor.Close()
	})
	if err != nil {
		return "", nil, fmt.Errorf("pack task %q: %w", task.Id, err)
	}
	size := max(rawSize, packed.Size())
	if size > bundle.MaxSize {
		return "", nil, fmt.Errorf("task %q holds %d MiB; the limit is %d MiB", task.Id, size>>20, bundle.MaxSize>>20)
	}
	return hex.EncodeToString(hash.Sum(nil)), packed, nil
}

// writeTask writes the task without its files, and then each file as if it were a task with that file alone. Protobuf
// reads concatenated messages as one merged message, so any decoder gets the whole task back.
func writeTask(to io.Writer, task *pb.Task) (size int64, err error) {
	withoutFiles := proto.CloneOf(task)
	for _, list := range fileLists(withoutFiles) {
		*list.files = nil
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(withoutFiles)
	if err != nil {
		return 0, err
	}
	if _, err := to.Write(encoded); err != nil {
		return 0, err
	}
	size = int64(len(encoded))
	for _, list := range fileLists(task) {
		for _, file := range *list.files {
			written, err := writeFile(to, list.fields, file)
			if err != nil {
				return 0, err
			}
			size += written
		}
	}
	return size, nil
}

func writeFile(to io.Writer, fields []protowire.Number, file *pb.File) (written int64, err error) {
	content, size, err := Open(file)
	if err != nil {
		return 0, err
	}
	header, err := fileHeader(fields, file, uint64(size))
	if err != nil {
		return 0, err
	}
	return io.Copy(to, io.MultiReader(bytes.NewReader(header), content))
}

// fileHeader encodes all that comes before a file's content: the enclosing fields, and the file's other fields.
func fileHeader(fields []protowire.Number, file *pb.File, contentSize uint64) ([]byte, error) {
	withoutContent := proto.CloneOf(file)
	withoutContent.Content = nil
	header, err := proto.Marshal(withoutContent)
	if err != nil {
		return nil, err
	}
	header = append(header, fieldStart(fileContent, contentSize)...)
	for _, field := range slices.Backward(fields) {
		header = append(fieldStart(field, uint64(len(header))+contentSize), header...)
	}
	return header, nil
}

// fieldStart encodes the tag and the length of a field that has size bytes.
func fieldStart(field protowire.Number, size uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.BytesType), size)
}
