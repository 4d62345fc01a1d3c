package inspect

import (
	"bufio"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/export"
)

// writeJSON encodes these three types itself. The standard encoder keeps no order in a map, holds a whole document in
// memory, and refuses NaN.
type (
	// object keeps its members in order, and leaves out those whose value is nil.
	object []member
	list   []any
	// notANumber is written as a bare NaN, which is how Inspect marks a value as unscored.
	notANumber struct{}
)

type member struct {
	name  string
	value any
}

// writeJSON writes a value. A failed write shows when the writer is flushed.
//
//nolint:errcheck // A bufio.Writer keeps its first error.
func writeJSON(out *bufio.Writer, value any) error {
	switch value := value.(type) {
	case notANumber:
		out.WriteString("NaN")
	case list:
		out.WriteByte('[')
		for i, item := range value {
			if i > 0 {
				out.WriteByte(',')
			}
			if err := writeJSON(out, item); err != nil {
				return err
			}
		}
		out.WriteByte(']')
	case object:
		out.WriteByte('{')
		separator := ""
		for _, m := range value {
			if m.value == nil {
				continue
			}
			out.WriteString(separator)
			separator = ","
			if err := writeJSON(out, m.name); err != nil {
				return err
			}
			out.WriteByte(':')
			if err := writeJSON(out, m.value); err != nil {
				return err
			}
		}
		out.WriteByte('}')
	default:
		data, err := export.Marshal(value)
		out.Write(data)
		return err
	}
	return nil
}

// unlessZero returns nil for a zero value, so that an object leaves it out.
func unlessZero[T comparable](value T) any {
	var zero T
	if value == zero {
		return nil
	}
	return value
}

// timestamp formats a time to the microsecond, which is all that Python reads. A zero time gives an empty string.
func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02T15:04:05.000000-07:00")
}
