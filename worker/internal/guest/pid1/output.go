//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"unicode/utf8"
	"unsafe"
)

// clip keeps the head and tail of what is written to it.
type clip struct {
	limit      int
	head, tail []byte
	total      int64
}

func (c *clip) Write(p []byte) (int, error) {
	c.total += int64(len(p))
	half := c.limit / 2
	n := min(len(p), max(0, c.limit-half-len(c.head)))
	c.head = append(c.head, p[:n]...)
	rest := p[n:]
	if len(rest) >= half {
		c.tail = c.tail[:0]
		rest = rest[len(rest)-half:]
	} else if len(c.tail) > 2*half {
		c.tail = append(c.tail[:0], c.tail[len(c.tail)-half:]...)
	}
	c.tail = append(c.tail, rest...)
	return len(p), nil
}

// take returns what was kept, with any cut marked, and starts afresh.
func (c *clip) take() (text []byte, cut int64) {
	head := c.head
	tail := c.tail[max(0, len(c.tail)-c.limit/2):]
	if c.total > int64(len(head)+len(tail)) {
		head, tail = wholeRunes(head, tail)
		cut = c.total - int64(len(head)+len(tail))
		head = fmt.Appendf(head, "\n[... %d bytes cut ...]\n", cut)
	}
	*c = clip{limit: c.limit}
	return append(head, tail...), cut
}

// wholeRunes drops the pieces of the characters that a cut between head and tail has split.
func wholeRunes(head, tail []byte) (_, _ []byte) {
	for i := len(head) - 1; i >= max(0, len(head)-utf8.UTFMax); i-- {
		if utf8.RuneStart(head[i]) {
			if !utf8.FullRune(head[i:]) {
				head = head[:i]
			}
			break
		}
	}
	for i := 1; i < utf8.UTFMax && len(tail) > 0 && !utf8.RuneStart(tail[0]); i++ {
		tail = tail[1:]
	}
	return head, tail
}

// A drain copies a pipe into a sink for as long as anything holds the pipe open, so that a process in the background
// neither blocks nor dies of a broken pipe.
type drain struct {
	pipe syscall.RawConn
	mu   sync.Mutex
	sink io.Writer
}

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// newDrain also returns the end to write to, which the caller closes once a child has it.
func newDrain(sink io.Writer) (*drain, int, error) {
	r, w, err := pipe()
	if err != nil {
		return nil, 0, err
	}
	file := pollable(r)
	d := &drain{sink: sink}
	d.pipe, _ = file.SyscallConn() // It fails only for a nil file.
	go d.run(file)
	return d, w, nil
}

func (d *drain) run(file *os.File) {
	defer file.Close()
	for n := 1; n > 0; {
		err := d.pipe.Read(func(fd uintptr) bool {
			d.mu.Lock()
			defer d.mu.Unlock()
			var err error
			n, err = d.copyOnce(fd)
			return !errors.Is(err, syscall.EAGAIN)
		})
		if err != nil {
			return
		}
	}
}

func (d *drain) copyOnce(fd uintptr) (int, error) {
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	n, err := syscall.Read(int(fd), buffer[:])
	if n > 0 {
		_, _ = d.sink.Write(buffer[:n]) // Sinks are in memory.
	}
	return n, err
}

// flush puts all that the pipe holds now into the sink, and then calls use, which has the sink to itself. It does not
// wait for the pipe's end, which a process in the background can put off for ever.
func (d *drain) flush(use func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	_ = d.pipe.Control(func(fd uintptr) { // It fails once the pipe has been read to its end.
		var waiting int32
		_ = ioctl(fd, syscall.TIOCINQ, unsafe.Pointer(&waiting))
		for waiting > 0 {
			n, _ := d.copyOnce(fd)
			if n <= 0 {
				return
			}
			waiting -= int32(n)
		}
	})
	use()
}

func pipe() (r, w int, err error) {
	var ends [2]int
	if err := syscall.Pipe2(ends[:], syscall.O_CLOEXEC); err != nil {
		return 0, 0, fmt.Errorf("make a pipe: %w", err)
	}
	return ends[0], ends[1], nil
}

func ioctl(fd, request uintptr, arg unsafe.Pointer) error {
	_, _, errno := syscall.RawSyscall(syscall.SYS_IOCTL, fd, request, uintptr(arg))
	if errno != 0 {
		return errno
	}
	return nil
}
