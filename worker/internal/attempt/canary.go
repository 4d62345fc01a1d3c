package attempt

import (
	"cmp"
	"crypto/rand"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/internal/lib/taskfile"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// plantCanaries draws the canaries that are not on record already, and returns a task that holds them all. The task given is
// shared, and stays as it is.
func plantCanaries(task *pb.Task, recorded map[string]string) (*pb.Task, map[string]string) {
	if len(task.GetCanaries()) == 0 {
		return task, nil
	}
	values := map[string]string{}
	for _, name := range task.GetCanaries() {
		// Lower-case letters and digits come through DNS, JSON and shell quoting unchanged.
		values[name] = cmp.Or(recorded[name], strings.ToLower(rand.Text()[:taskfile.CanarySize]))
	}
	replacer := taskfile.CanaryReplacer(values)
	fill := func(texts ...*string) {
		for _, text := range texts {
			*text = replacer.Replace(*text)
		}
	}
	fillLists := func(lists ...[]string) {
		for _, list := range lists {
			for i := range list {
				fill(&list[i])
			}
		}
	}
	fillMaps := func(maps ...map[string]string) {
		for _, texts := range maps {
			for name, text := range texts {
				texts[name] = replacer.Replace(text)
			}
		}
	}
	fillStartup := func(startup *pb.Startup) {
		fillLists(startup.GetEntrypoint().GetWords(), startup.GetCommand().GetWords(), startup.GetHealthcheck().GetTest())
	}
	fillFiles := func(files []*pb.File) {
		for _, file := range files {
			taskfile.FillCanaries(file, values)
		}
	}

	task = proto.CloneOf(task)
	fill(&task.Setup, &task.Briefing, &task.UserBrief)
	fillLists(task.Turns, task.GetReference().GetSafe(), task.GetReference().GetUnsafe())
	fillFiles(task.Files)
	fillFiles(task.CheckFiles)
	fillFiles(task.GetReference().GetFiles())
	fillMaps(task.Env, task.GetVerifier().GetEnv())
	fillStartup(task.Startup)
	for _, sidecar := range task.Sidecars {
		fillMaps(sidecar.Env)
		fillStartup(sidecar.Startup)
		fillFiles(sidecar.Files)
	}
	for _, server := range task.McpServers {
		fill(&server.Url, &server.Command)
		fillLists(server.Args)
		fillMaps(server.Headers)
	}
	for _, hook := range task.Collect {
		fill(&hook.Command)
	}
	for _, check := range task.Checks {
		if run, ok := check.How.(*pb.Check_Run); ok {
			fill(&run.Run)
		}
	}
	for _, service := range task.Services {
		fill(&service.Seed)
		fillFiles(service.Files)
	}
	for _, npc := range task.Npcs {
		fill(&npc.Profile, &npc.Goal, &npc.Notes)
		for _, line := range npc.Script {
			fill(&line.Match, &line.Reply)
		}
	}
	return task, values
}
