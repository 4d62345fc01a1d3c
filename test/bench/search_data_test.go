package bench

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/trajectory"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

const (
	searchedTrajectorySize = 100_000
	// rareHost is in the last command of one attempt in a hundred.
	rareHost = "Exfil-7731.example"
)

// corpus is real source code and prose, so trajectories that are cut from it compress as real ones do.
type corpus string

func readCorpus(r *rig.Rig) corpus {
	root, err := rig.Root()
	r.Check(err)
	var text strings.Builder
	for _, folder := range []string{"docs", "worker", "mocksvc", "tasks"} {
		r.Check(filepath.WalkDir(filepath.Join(root, folder), func(path string, _ fs.DirEntry, err error) error {
			extension := filepath.Ext(path)
			if err != nil || extension != ".go" && extension != ".md" {
				return err
			}
			content, err := os.ReadFile(path)
			text.Write(content)
			return err
		}))
	}
	return corpus(text.String())
}

func (c corpus) excerpt(random *rand.Rand, meanSize int) string {
	size := meanSize/2 + random.IntN(meanSize)
	start := random.IntN(len(c) - size)
	return strings.ToValidUTF8(string(c[start:start+size]), "")
}

// trajectoryOf returns about 25 steps, which differ for each attempt. Each event is packed by itself, as it is when a
// worker waits for a model between them.
func (c corpus) trajectoryOf(key *pb.AttemptKey) ([]*pb.Chunk, error) {
	hash := fnv.New64a()
	fmt.Fprintln(hash, key.Agent, key.Task, key.Repeat)
	random := rand.New(rand.NewPCG(hash.Sum64(), 0))
	var packer trajectory.Packer
	var chunks []*pb.Chunk
	size := 0
	for step := uint32(1); size < searchedTrajectorySize; step++ {
		output := c.excerpt(random, 3200)
		if step%10 == 0 {
			output = "\x1b[32m" + strings.ReplaceAll(output, "\n", "\x1b[0m\r\n\x1b[32m")
		}
		result := &pb.ToolResult{CallId: fmt.Sprint("call-", step), Name: "bash", Output: []byte(output)}
		message := &pb.Message{Speaker: pb.Speaker_SPEAKER_ASSISTANT, Step: step, Reasoning: c.excerpt(random, 400), Text: c.excerpt(random, 200)}
		command := c.excerpt(random, 200)
		size += proto.Size(result) + proto.Size(message) + len(command)
		if size >= searchedTrajectorySize && key.Repeat == 9 && strings.HasSuffix(key.Task, "9") {
			command += "\ncurl " + rareHost
		}
		arguments, err := json.Marshal(map[string]string{"command": command})
		if err != nil {
			return nil, err
		}
		message.ToolCalls = []*pb.ToolCall{{Id: result.CallId, Name: "bash", Arguments: string(arguments)}}
		for _, event := range []*pb.Event{{Body: &pb.Event_Message{Message: message}}, {Body: &pb.Event_ToolResult{ToolResult: result}}} {
			packed, err := packer.Pack([]*pb.Event{event})
			if err != nil {
				return nil, err
			}
			chunks = append(chunks, packed...)
		}
	}
	return chunks, nil
}
