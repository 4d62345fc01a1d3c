package bundle

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func TestRoundTripAndDamage(t *testing.T) {
	task := &pb.Task{Id: "t", Files: []*pb.File{{Path: "/workspace/a", Content: []byte{0, 255}}}}
	address, data, err := Pack(task)
	if err != nil {
		t.Fatal(err)
	}
	got, err := Unpack(address, data)
	if err != nil || !proto.Equal(got, task) {
		t.Fatalf("got %v, %v", got, err)
	}
	data[len(data)-1]++
	_, err = Unpack(address, data)
	if err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Fatalf("a changed bundle gave %v", err)
	}
}
