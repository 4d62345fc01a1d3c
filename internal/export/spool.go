package export

import (
	"io"
	"os"
)

// maxSpoolMemory is how many bytes a spool keeps in memory before it moves them to a temporary file.
const maxSpoolMemory = 1 << 20

// spool keeps several interleaved streams apart until each can be written out whole. The zero value is ready.
type spool struct {
	sections []*section
	buffered int
	file     *os.File
	fileSize int64
}

// section is one stream of a spool. Its content is onDisk followed by inMemory.
type section struct {
	spool    *spool
	onDisk   []*io.SectionReader
	inMemory []byte
}

func (s *spool) newSection() *section {
	added := &section{spool: s}
	s.sections = append(s.sections, added)
	return added
}

func (s *spool) spill() (err error) {
	if s.file == nil {
		s.file, err = os.CreateTemp("", "gauntlet-export-")
		if err != nil {
			return err
		}
		// The file is unlinked at once, so that a crash cannot leave it behind.
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	for _, section := range s.sections {
		if len(section.inMemory) == 0 {
			continue
		}
		if _, err := s.file.WriteAt(section.inMemory, s.fileSize); err != nil {
			return err
		}
		size := int64(len(section.inMemory))
		section.onDisk = append(section.onDisk, io.NewSectionReader(s.file, s.fileSize, size))
		s.fileSize += size
		section.inMemory = nil
	}
	s.buffered = 0
	return nil
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
	}
}

func (s *section) Write(p []byte) (int, error) {
	s.inMemory = append(s.inMemory, p...)
	s.spool.buffered += len(p)
	if s.spool.buffered > maxSpoolMemory {
		return len(p), s.spool.spill()
	}
	return len(p), nil
}

func (s *section) isEmpty() bool { return len(s.onDisk) == 0 && len(s.inMemory) == 0 }

func (s *section) copyTo(w io.Writer) error {
	for _, span := range s.onDisk {
		if _, err := io.Copy(w, span); err != nil {
			return err
		}
	}
	_, err := w.Write(s.inMemory)
	return err
}
