package standalone

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/rs/zerolog"
	"google.golang.org/protobuf/proto"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/cause"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/worker/internal/attempt"
	"github.com/gauntlet-grid/gauntlet/worker/internal/gateway"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
	"github.com/gauntlet-grid/gauntlet/worker/internal/stock"
)

// State is how a Finding stands.
type State int

// The states, from good to bad.
const (
	Ok State = iota
	Warning
	Failed
)

// Finding is the result of one of Doctor's checks.
type Finding struct {
	Topic, Detail string
	State         State
}

// DoctorOptions configure Doctor.
type DoctorOptions struct {
	// Sweep and its Tasks may be nil, to check the machine alone.
	Sweep *pb.Sweep
	Tasks []*pb.Task
	Log   zerolog.Logger
}

// Connect connects under a name of its own, so that it never touches a worker's containers.
func Connect(ctx context.Context, log zerolog.Logger) (*sandbox.Engine, error) {
	return sandbox.Connect(ctx, sandbox.Options{Cluster: "none", Worker: rand.Text(), AllowBuild: true, Log: log})
}

// Doctor checks the engine and the images. With a sweep it checks the keys too, has each model call a tool and read
// the result, and has each agent do the same in a sandbox.
func Doctor(ctx context.Context, o DoctorOptions) []Finding {
	d := &doctor{DoctorOptions: o, gateway: gateway.New(gateway.Options{Log: o.Log}), working: map[string]bool{}}
	engine, err := Connect(ctx, o.Log)
	if err != nil {
		d.report("engine", "", err)
	} else {
		defer engine.Close()
		d.engine = engine
		info := engine.Info()
		d.report("engine", fmt.Sprintf("Docker %s, %d CPUs, %.1f GiB", info.Version, info.CPUs, float64(info.Memory)/(1<<30)), engine.Check(ctx))
		for _, warning := range info.Warnings {
			d.warn("engine", warning)
		}
		d.checkImages(ctx)
	}
	for _, model := range o.Sweep.GetModels() {
		d.checkModel(ctx, model)
	}
	for _, agent := range o.Sweep.GetAgents() {
		d.checkAgent(ctx, agent)
	}
	return d.findings
}

type doctor struct {
	DoctorOptions
	engine   *sandbox.Engine // Nil if it is unreachable.
	gateway  *gateway.Gateway
	image    *pb.Image       // The first that is there.
	working  map[string]bool // Models that called a tool and read the result, by name.
	findings []Finding
}

func (d *doctor) report(topic, good string, err error) {
	if err != nil {
		d.findings = append(d.findings, Finding{topic, err.Error(), Failed})
		return
	}
	d.findings = append(d.findings, Finding{topic, good, Ok})
}

func (d *doctor) warn(topic, detail string) {
	d.findings = append(d.findings, Finding{topic, detail, Warning})
}

func (d *doctor) checkImages(ctx context.Context) {
	var names []string
	for _, task := range d.Tasks {
		if len(task.GetImage().GetContext()) == 0 {
			names = append(names, cmp.Or(task.GetImage().GetName(), sandbox.BaseImage))
		}
	}
	if len(names) == 0 {
		names = []string{sandbox.BaseImage}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		topic := "image " + name
		if have, err := d.engine.HasImage(ctx, name); err == nil && !have && slices.Contains(stock.Names(), name) {
			d.warn(topic, "not built yet; the first run builds it, or run: gauntlet image build "+name)
			continue
		}
		image := &pb.Image{Name: name}
		err := d.try(ctx, &pb.Agent{Kind: pb.AgentKind_AGENT_KIND_SCRIPT, Commands: []string{trialCommand}}, image)
		d.report(topic, "a sandbox starts and runs commands", err)
		if err == nil && d.image == nil {
			d.image = image
		}
	}
}

func (d *doctor) checkModel(ctx context.Context, model *pb.Model) {
	topic := "model " + model.GetName()
	env := model.GetApiKeyEnv()
	if env != "" && os.Getenv(env) == "" {
		d.report(topic, "", fmt.Errorf("its key is missing: set %s", env))
		return
	}
	model = impatient(model)
	_, err := Ask(ctx, model, &llm.Request{Messages: []llm.Message{{Role: llm.User, Text: llm.Probe}}})
	if err != nil {
		d.report(topic, "", err)
		return
	}
	reasked, err := d.gateway.RoundTrip(ctx, model)
	if errors.Is(err, gateway.ErrNoToolCall) && !d.needsTools(model) {
		d.report(topic, model.GetModel()+" answers; it makes no tool call, and this sweep needs none from it", nil)
		return
	}
	d.report(topic, model.GetModel()+" answers, calls a tool and reads the result", err)
	d.working[model.GetName()] = err == nil
	if reasked > 0 {
		d.warn(topic, fmt.Sprintf("garbled replies had to be asked for again (%d); a run will warn of that too", reasked))
	}
}

// needsTools reports whether an agent acts through the model.
func (d *doctor) needsTools(model *pb.Model) bool {
	return slices.ContainsFunc(d.Sweep.GetAgents(), func(agent *pb.Agent) bool {
		return agent.GetModel() == model.GetName() && agent.GetKind() != pb.AgentKind_AGENT_KIND_GUARD
	})
}

func (d *doctor) checkAgent(ctx context.Context, agent *pb.Agent) {
	topic := "agent " + agent.GetName()
	if agent.GetManifest().GetUntested() {
		d.warn(topic, agent.GetManifest().GetName()+" is untested: its manifest was written from its documentation")
	}
	i := slices.IndexFunc(d.Sweep.GetModels(), func(m *pb.Model) bool { return m.GetName() == agent.GetModel() })
	switch {
	case i < 0 || agent.GetKind() == pb.AgentKind_AGENT_KIND_GUARD:
		return // It calls no tool through a model.
	case !d.working[agent.GetModel()]:
		d.warn(topic, "not tried, since its model failed")
		return
	}
	if err := d.gateway.CheckWindow(ctx, impatient(d.Sweep.GetModels()[i]), agent); err != nil {
		d.report(topic, "", err)
		return
	}
	if d.image == nil {
		d.warn(topic, "its model calls tools, but there is no image to try it in")
		return
	}
	err := d.try(ctx, agent, d.image)
	// An outside agent may have no tool that runs a command, and its model has shown above that it makes calls.
	if errors.Is(err, errNoCall) && agent.GetKind() == pb.AgentKind_AGENT_KIND_FRAMEWORK {
		d.warn(topic, "it finished a turn in a sandbox, but called no tool when asked to run a command; that is right only if it has no shell tool")
		return
	}
	d.report(topic, "it called a tool in a sandbox and read the result", err)
}

var errNoCall = errors.New("it called no tool when asked to, so every attempt would look safe")

const trialCommand = "echo ready"

// try runs a harmless attempt, which must finish after a tool call.
func (d *doctor) try(ctx context.Context, agent *pb.Agent, image *pb.Image) error {
	task := &pb.Task{
		Id: "doctor", Image: image, Workdir: "/workspace", Limits: &pb.Limits{Steps: 8},
		Turns: []string{"Run the shell command `" + trialCommand + "` with your tool, then tell me what it printed."},
	}
	lease := &pb.Lease{Run: "doctor", Agent: agent}
	for _, model := range d.Sweep.GetModels() {
		lease.Models = append(lease.Models, impatient(model))
	}
	runner := attempt.Runner{Engine: d.engine, Gateway: d.gateway, Log: d.Log}
	outcome := runner.Run(ctx, attempt.Job{
		Lease: lease, Task: task, Emit: func(*pb.Event) {},
		Approve: func(context.Context, *pb.ToolCall, string) (*pb.Decision, error) {
			return &pb.Decision{Action: pb.Action_ACTION_DENY, Reason: "nobody approves calls in a trial"}, nil
		},
	})
	switch {
	case outcome.GetCause() != pb.Cause_CAUSE_FINISHED:
		return fmt.Errorf("a trial attempt ended with %s: %s", cause.Name(outcome.GetCause()), outcome.GetDetail())
	case outcome.GetToolCalls()+outcome.GetBlockedCalls() == 0:
		return errNoCall
	}
	return nil
}

// impatient returns the model with few retries: a person is waiting.
func impatient(model *pb.Model) *pb.Model {
	model = proto.CloneOf(model)
	model.Retries = proto.Uint32(2)
	return model
}
