// Package textfile reads the text files that people write, within limits and with errors that name the file, the line
// and the cause.
//
// [Read] returns a file's text. [ReadYAML] returns a [Node], which [Node.Decode] stores in a struct, and [ReadCSV] returns
// a [Table]. Every fault is an [*Error].
package textfile

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
)

// Error is a fault in a user's input.
type Error struct {
	// File is empty when the fault is in no file.
	File string
	// Line counts from 1. Zero means the file as a whole.
	Line  int
	Cause string
}

// Errorf returns an *Error at the given place.
func Errorf(file string, line int, format string, args ...any) error {
	return &Error{File: file, Line: line, Cause: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string {
	switch {
	case e.File == "":
		return e.Cause
	case e.Line == 0:
		return e.File + ": " + e.Cause
	default:
		return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Cause)
	}
}

// Wrap reports err, such as a failure to open or read, as a fault in file. If err is an *Error, it keeps its own place.
func Wrap(file string, err error) error {
	if placed, ok := errors.AsType[*Error](err); ok {
		return placed
	}
	if errors.Is(err, fs.ErrNotExist) {
		return Errorf(file, 0, "no such file or folder")
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return Errorf(file, 0, "%v", err)
}

// Quote shows a user's value in a message, escaped and cut short.
func Quote(value string) string {
	const longest = 80
	if len(value) > longest {
		value = strings.ToValidUTF8(value[:longest], "") + "…"
	}
	return strconv.Quote(value)
}
