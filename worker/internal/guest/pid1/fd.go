//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"unsafe"
)

// pollable wraps a descriptor so that waiting on it occupies no thread.
func pollable(fd int) *os.File {
	_ = syscall.SetNonblock(fd, true) // This fails only for a bad descriptor, whose first use then fails too.
	return os.NewFile(uintptr(fd), "pipe")
}

func pipe() (readFD, writeFD int, err error) {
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

// plainReader and plainWriter hide a file's type from io.Copy, whose shortcuts use larger buffers and more descriptors.
type (
	plainReader struct{ io.Reader }
	plainWriter struct{ io.Writer }
)

// relay copies until either side ends or fails. It returns nil if the source came to a clean end.
func relay(to io.Writer, from io.Reader) error {
	const bufferSize = 16 << 10
	_, err := io.CopyBuffer(plainWriter{to}, plainReader{from}, make([]byte, bufferSize))
	return err
}
