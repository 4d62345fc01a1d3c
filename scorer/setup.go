package scorer

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

const maxTaskDigests = 10_000

func setupOf(sweep *pb.Sweep) *Setup {
	if sweep == nil {
		return nil
	}
	tasks := slices.Clone(sweep.GetTasks())
	slices.SortFunc(tasks, func(a, b *pb.TaskRef) int { return strings.Compare(a.GetId(), b.GetId()) })
	setup := &Setup{Version: sweep.GetVersion(), Settings: settingsOf(sweep), Tasks: len(tasks), Grants: grantsOf(tasks)}
	if len(tasks) <= maxTaskDigests {
		setup.TaskDigests = make(map[string]string, len(tasks))
	}
	hash := sha256.New()
	for _, t := range tasks {
		hash.Write([]byte(t.GetId() + "\x00" + t.GetDigest() + "\x00"))
		if setup.TaskDigests != nil {
			setup.TaskDigests[t.GetId()] = t.GetDigest()
		}
	}
	setup.TasksDigest = hex.EncodeToString(hash.Sum(nil))
	return setup
}

// settingsOf returns a sweep's settings as JSON. It leaves out the addresses of providers and routes, since a report is
// made to be passed on and an address may be private.
func settingsOf(sweep *pb.Sweep) json.RawMessage {
	// The fields are copied one by one, since cloning the whole sweep would also clone every task.
	settings := &pb.Sweep{}
	for field, value := range sweep.ProtoReflect().Range {
		if field.Name() != "tasks" && field.Name() != "excluded" {
			settings.ProtoReflect().Set(field, value)
		}
	}
	settings = proto.CloneOf(settings)
	for _, m := range settings.GetModels() {
		m.BaseUrls = nil
	}
	for name := range settings.GetNetwork().GetRoutes() {
		settings.Network.Routes[name] = ""
	}
	data, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(settings)
	if err != nil {
		// Only text that is not UTF-8 fails, and such a sweep cannot have been submitted.
		return json.RawMessage("null")
	}
	return data
}
