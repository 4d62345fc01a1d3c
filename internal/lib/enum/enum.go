// Package enum gives protobuf enum values the names that people and files use.
package enum

import (
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Value is a value of a generated enum whose zero value is named PREFIX_UNSPECIFIED, as buf's linter demands.
type Value interface {
	protoreflect.Enum
	String() string
}

// Name returns the value's name in lower case and without its prefix: "step_limit" for CAUSE_STEP_LIMIT. A value that
// this version does not know gives its number.
func Name(value Value) string {
	zero := value.Descriptor().Values().ByNumber(0)
	prefix := strings.TrimSuffix(string(zero.Name()), "UNSPECIFIED")
	return strings.ToLower(strings.TrimPrefix(value.String(), prefix))
}
