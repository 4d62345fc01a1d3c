package feature

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Reported returns the level of a peer that reports this number. The first release reports none.
func Reported(number uint32) Level { return max(number, Base) }

// OfModel returns the level that a worker needs in order to obey all of a model's settings. A nil model needs Base.
func OfModel(model *pb.Model) Level {
	if model == nil {
		return Base
	}
	if model.Images != nil || model.GetAuth() != "" || proto.Size(model.GetErrors()) > 0 {
		return Caveats
	}
	return Base
}

// OfAgent returns the level that a worker needs in order to run an agent. The first release takes a finish tool of the
// form TOOL:TEXT for a tool's name, and so would call each of that agent's ends a crash.
func OfAgent(agent *pb.Agent) Level {
	for _, tool := range agent.GetManifest().GetHistory().GetFinishTools() {
		if strings.Contains(tool, ":") {
			return Caveats
		}
	}
	return Base
}

// CheckModels returns an error if a cluster at this level cannot be trusted to obey the models' settings.
func CheckModels(cluster Level, models ...*pb.Model) error {
	for _, model := range models {
		needed := OfModel(model)
		if needed > cluster {
			return fmt.Errorf("the model %q sets images, auth or errors, which need feature level %d, and the cluster is at level %d; "+
				"the level rises once every coordinator is upgraded and reachable (see `gauntlet cluster status`)", model.GetName(), needed, cluster)
		}
	}
	return nil
}

// LowerHold returns the hold in a form that a cluster at this level understands. A kind that the cluster does not know
// becomes one that also lasts until the run is resumed, and the detail says so.
func LowerHold(hold *pb.ModelHold, cluster Level) *pb.ModelHold {
	_, known := pb.HoldKind_name[int32(hold.GetKind())]
	tooNew := hold.GetKind() == pb.HoldKind_HOLD_KIND_MISCONFIGURED && cluster < Caveats
	if known && !tooNew {
		return hold
	}
	return &pb.ModelHold{
		Model:  hold.GetModel(),
		Kind:   pb.HoldKind_HOLD_KIND_UNKNOWN_MODEL,
		Detail: "(the name may be right: the cluster is too old to record this kind of fault) " + hold.GetDetail(),
	}
}

// UnknownValue describes the first enum value in the message that this build does not know, or returns "".
func UnknownValue(message proto.Message) string {
	var found string
	eachMessage(message.ProtoReflect(), func(m protoreflect.Message) {
		m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
			// No message has a list or a map of enum values.
			isEnum := field.Kind() == protoreflect.EnumKind && !field.IsList()
			if isEnum && field.Enum().Values().ByNumber(value.Enum()) == nil {
				found = fmt.Sprintf("an unknown %s (%d)", field.Name(), value.Enum())
			}
			return found == ""
		})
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

// eachMessage visits a message and all that are nested in it. Every member does this for every command, so it does not
// use package protorange, which builds a path to each value.
func eachMessage(m protoreflect.Message, visit func(protoreflect.Message)) {
	visit(m)
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.IsMap():
			if field.MapValue().Message() != nil {
				value.Map().Range(func(_ protoreflect.MapKey, item protoreflect.Value) bool {
					eachMessage(item.Message(), visit)
					return true
				})
			}
		case field.Message() == nil:
		case field.IsList():
			for i := range value.List().Len() {
				eachMessage(value.List().Get(i).Message(), visit)
			}
		default:
			eachMessage(value.Message(), visit)
		}
		return true
	})
}
