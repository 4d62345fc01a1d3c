package textfile

import (
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/docker/go-units"
)

// List is a list that a file may also write as its only item, with no brackets.
type List[T any] []T

func (l *List[T]) unmarshalNode(n Node) error {
	return n.decodeItems(reflect.ValueOf(l).Elem())
}

// Duration is a positive time with its unit, such as 90s, 1h30m or "5 min".
type Duration time.Duration

// unitWords turns "1 hour 5 min" into "1h5m".
var unitWords = strings.NewReplacer(
	" ", "",
	"seconds", "s", "second", "s", "secs", "s", "sec", "s",
	"minutes", "m", "minute", "m", "mins", "m", "min", "m",
	"hours", "h", "hour", "h", "hrs", "h", "hr", "h",
)

func (d *Duration) unmarshalNode(n Node) error {
	text := unitWords.Replace(strings.ToLower(n.value.Value))
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed <= 0 {
		return n.mismatch("a time above zero with its unit, such as 90s or 10m")
	}
	*d = Duration(parsed)
	return nil
}

// Size is a positive number of bytes, such as 512MiB. As in Docker, every unit is a power of 1024.
type Size int64

// sizeForm picks out the number and the unit's letter. go-units alone would refuse "512Mi", and would take "1e3" or "2p".
var sizeForm = regexp.MustCompile(`^(\d+(?:\.\d+)?) *(?:([kmgt])i?)?b?$`)

// ParseSize reads a Size, and reports whether the text is one.
func ParseSize(text string) (Size, bool) {
	const largest = 1 << 60
	parts := sizeForm.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil {
		return 0, false
	}
	size, err := units.RAMInBytes(parts[1] + parts[2])
	return Size(size), err == nil && size >= 1 && size <= largest
}

func (s *Size) unmarshalNode(n Node) error {
	parsed, ok := ParseSize(n.value.Value)
	if !ok {
		return n.mismatch("a size above zero, such as 512MiB or 2GiB")
	}
	*s = parsed
	return nil
}

func (s Size) String() string {
	return units.CustomSize("%.4g %s", float64(s), units.KiB, []string{"bytes", "KiB", "MiB", "GiB", "TiB"})
}
