package export

import (
	"io"
	"os"
)

// spoolMemory is how much a spool holds before it takes to a temporary file.
const spoolMemory = 1 << 20

// spool keeps several interleaved streams apart until each can be written out whole. The zero value is ready.
type spool struct {
	sections []*section
	buffered int
	file     *os.File
	written  int64
}

// section is one stream: the spans in the file, then what is still in memory.
type section struct {
	spool *spool
	spans []*io.SectionReader
	tail  []byte
	total int
}

func (s *spool) section() *section {
	s.sections = append(s.sections, &section{spool: s})
	return s.sections[len(s.sections)-1]
}

func (s *spool) spill() (err error) {
	if s.file == nil {
		s.file, err = os.CreateTemp("", "gauntlet-export-")
		if err != nil {
			return err
		}
		// Once unlinked it cannot be left behind.
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	for _, part := range s.sections {
		if len(part.tail) == 0 {
			continue
		}
		if _, err := s.file.WriteAt(part.tail, s.written); err != nil {
			return err
		}
		part.spans = append(part.spans, io.NewSectionReader(s.file, s.written, int64(len(part.tail))))
		s.written += int64(len(part.tail))
		part.tail = nil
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
	s.tail, s.total = append(s.tail, p...), s.total+len(p)
	s.spool.buffered += len(p)
	if s.spool.buffered > spoolMemory {
		return len(p), s.spool.spill()
	}
	return len(p), nil
}

func (s *section) size() int { return s.total }

func (s *section) copyTo(w io.Writer) error {
	for _, span := range s.spans {
		if _, err := io.Copy(w, span); err != nil {
			return err
		}
	}
	_, err := w.Write(s.tail)
	return err
}
