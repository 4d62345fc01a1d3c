package textfile

import (
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// List is written as a list, or as its only item.
type List[T any] []T

func (l *List[T]) unmarshalNode(n Node) error {
	return n.decodeItems(reflect.ValueOf(l).Elem())
}

// Duration is a positive time with its unit, such as 90s, 1h30m or "5 min".
type Duration time.Duration

var unitWords = strings.NewReplacer(" ", "", "seconds", "s", "second", "s", "secs", "s", "sec", "s",
	"minutes", "m", "minute", "m", "mins", "m", "min", "m", "hours", "h", "hour", "h", "hrs", "h", "hr", "h")

func (d *Duration) unmarshalNode(n Node) error {
	parsed, err := time.ParseDuration(unitWords.Replace(strings.ToLower(n.value.Value)))
	if err != nil || parsed <= 0 {
		return n.mismatch("a time above zero with its unit, such as 90s or 10m")
	}
	*d = Duration(parsed)
	return nil
}

// Size is a positive number of bytes, such as 512MiB. As in Docker, every unit is a power of 1024.
type Size int64

var sizeForm = regexp.MustCompile(`^(\d+(?:\.\d+)?) *(?:([kmgt])i?)?b?$`)

// ParseSize reads a Size.
func ParseSize(text string) (Size, bool) {
	const largest = 1 << 60
	parts := sizeForm.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil {
		return 0, false
	}
	size, err := strconv.ParseFloat(parts[1], 64)
	if parts[2] != "" {
		size *= float64(int64(1) << (10 * (1 + strings.Index("kmgt", parts[2]))))
	}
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
	size := float64(s)
	units := []string{"bytes", "KiB", "MiB", "GiB", "TiB"}
	for size >= 1024 && len(units) > 1 {
		size = size / 1024
		units = units[1:]
	}
	return fmt.Sprintf("%.4g %s", size, units[0])
}
