//go:build linux

package main

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// A drain copies a pipe into a sink for as long as anything holds the pipe open, so that a process in the background
// neither blocks nor dies of a broken pipe.
type drain struct {
	pipe syscall.RawConn
	// mu is held from reading the pipe until those bytes are in the sink, so that flush misses none.
	mu   sync.Mutex
	sink io.Writer
}

// A readBuffer is borrowed for one read, so that an idle pipe costs no memory.
type readBuffer [64 << 10]byte

var readBuffers = sync.Pool{New: func() any { return new(readBuffer) }}

// newDrain also returns the descriptor to give to a child. The caller closes it once the child has started.
func newDrain(sink io.Writer) (d *drain, writeFD int, err error) {
	readFD, writeFD, err := pipe()
	if err != nil {
		return nil, 0, err
	}
	file := pollable(readFD)
	d = &drain{sink: sink}
	d.pipe, _ = file.SyscallConn() // This fails only for a nil file.
	go d.run(file)
	return d, writeFD, nil
}

func (d *drain) run(file *os.File) {
	defer file.Close()
	for {
		var copied int
		// Read calls the function again whenever the pipe becomes readable, until the function returns true.
		err := d.pipe.Read(func(fd uintptr) bool {
			d.mu.Lock()
			defer d.mu.Unlock()
			var err error
			copied, err = d.copyOnce(fd)
			return !errors.Is(err, syscall.EAGAIN)
		})
		if err != nil || copied <= 0 {
			return
		}
	}
}

func (d *drain) copyOnce(fd uintptr) (int, error) {
	buffer := readBuffers.Get().(*readBuffer)
	defer readBuffers.Put(buffer)
	n, err := syscall.Read(int(fd), buffer[:])
	if n > 0 {
		_, _ = d.sink.Write(buffer[:n]) // Sinks are in memory, and cannot fail.
	}
	return n, err
}

// flush moves what is in the pipe at this moment into the sink, and then calls useSink, which has the sink to itself.
// It does not wait for the pipe's end, which a process in the background can put off for ever.
func (d *drain) flush(useSink func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// Control fails once the pipe has been read to its end and closed.
	_ = d.pipe.Control(func(fd uintptr) {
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
	useSink()
}
