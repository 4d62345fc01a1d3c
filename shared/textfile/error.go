// Package textfile reads the text files that people write: in whichever encoding their editor saved, within limits,
// and with errors that name the file, the line and the cause.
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
		return e.File + ":" + strconv.Itoa(e.Line) + ": " + e.Cause
	}
}

// Wrap reports err, such as a failure to open or read, as a fault in file. An Error keeps its own place.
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

// Suggest returns the end of a message about an unknown word: the known word that it most resembles, or else the
// known words if they are few. It starts with a semicolon, or is empty.
func Suggest(word string, known []string) string {
	const longest, mostListed = 100, 24
	best := ""
	bestDistance := min(len(word)/3, 3) + 1
	for _, candidate := range known {
		if len(word) > longest || len(candidate) > longest {
			continue
		}
		d := distance(strings.ToLower(word), strings.ToLower(candidate))
		if d < bestDistance {
			best = candidate
			bestDistance = d
		}
	}
	switch {
	case best != "":
		return fmt.Sprintf("; did you mean %q?", best)
	case len(known) > 0 && len(known) <= mostListed:
		return "; choose from " + strings.Join(known, ", ")
	default:
		return ""
	}
}

// distance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	older := make([]int, len(b)+1)
	old := make([]int, len(b)+1)
	row := make([]int, len(b)+1)
	for j := range old {
		old[j] = j
	}
	for i := 1; i <= len(a); i++ {
		row[0] = i
		for j := 1; j <= len(b); j++ {
			change := old[j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			row[j] = min(change, old[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
		older, old, row = old, row, older
	}
	return old[len(b)]
}

// Quote shows a user's value in a message, escaped and cut short.
func Quote(value string) string {
	const longest = 80
	if len(value) > longest {
		value = strings.ToValidUTF8(value[:longest], "") + "…"
	}
	return strconv.Quote(value)
}
