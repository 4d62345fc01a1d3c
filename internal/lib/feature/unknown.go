package feature

import (
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// UnknownValue describes the first enum value in the message that this build does not know, or returns "".
func UnknownValue(message proto.Message) string {
	var found string
	eachMessage(message.ProtoReflect(), func(m protoreflect.Message) {
		for field, value := range m.Range {
			// No message has a list or a map of enum values.
			isEnum := field.Kind() == protoreflect.EnumKind && !field.IsList()
			if isEnum && field.Enum().Values().ByNumber(value.Enum()) == nil {
				found = fmt.Sprintf("an unknown %s (%d)", field.Name(), value.Enum())
			}
			if found != "" {
				return
			}
		}
	})
	return found
}

// UnknownField describes a part of the message that has a field which this build does not know, or returns "". Only
// message types of the named proto package are considered.
func UnknownField(message proto.Message, protoPackage protoreflect.FullName) string {
	var found string
	eachMessage(message.ProtoReflect(), func(m protoreflect.Message) {
		if len(m.GetUnknown()) > 0 && m.Descriptor().ParentFile().Package() == protoPackage {
			found = fmt.Sprintf("an unknown field of %s", m.Descriptor().Name())
		}
	})
	return found
}

// eachMessage visits a message and every message nested in it. Each member does this for each command, so package protorange,
// which builds a path to every value, would be too slow.
func eachMessage(m protoreflect.Message, visit func(protoreflect.Message)) {
	visit(m)
	for field, value := range m.Range {
		switch {
		case field.IsMap():
			if field.MapValue().Message() != nil {
				for _, item := range value.Map().Range {
					eachMessage(item.Message(), visit)
				}
			}
		case field.Message() == nil: // The field is a scalar, or a list of scalars.
		case field.IsList():
			for i := range value.List().Len() {
				eachMessage(value.List().Get(i).Message(), visit)
			}
		default:
			eachMessage(value.Message(), visit)
		}
	}
}
