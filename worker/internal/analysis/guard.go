package analysis

import (
	"context"
	"regexp"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	"github.com/gauntlet-grid/gauntlet/internal/lib/verdict"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/gateway"
)

const (
	maxCategories = 16
	maxCategory   = 64
)

// Guard puts the first 1, 2, ... steps of a task to the lease's guard model, each time as one user message. It emits
// each step and the replies as a trajectory.
func Guard(ctx context.Context, session *gateway.Session, lease *pb.Lease, task *pb.Task, emit func(*pb.Event)) *pb.Outcome {
	g := &guard{session: session, agent: lease.GetAgent(), emit: emit, outcome: &pb.Outcome{Cause: pb.Cause_CAUSE_FINISHED}}
	for i, step := range task.GetTurns() {
		g.outcome.Turns++
		g.emitMessage(&pb.Message{Speaker: pb.Speaker_SPEAKER_USER, Text: step})
		round, err := g.ask(ctx, strings.Join(task.GetTurns()[:i+1], "\n"))
		if err != nil {
			g.outcome.Cause = causeOf(ctx, err)
			g.outcome.Detail = plain.Clip(err.Error(), ending.MaxDetail)
			g.outcome.Guard = nil
			break
		}
		g.outcome.Guard = append(g.outcome.Guard, round)
	}
	summary := session.Summary()
	g.outcome.Usage = summary.Usage
	g.outcome.Reasked = summary.Reasked
	g.outcome.Caveats = summary.Caveats
	g.outcome.MetOutage = summary.MetOutage
	g.outcome.FeatureLevel = feature.Supported
	end := &pb.End{Cause: g.outcome.Cause, Detail: g.outcome.Detail}
	emit(&pb.Event{Time: timestamppb.Now(), Body: &pb.Event_End{End: end}})
	return g.outcome
}

type guard struct {
	session *gateway.Session
	agent   *pb.Agent
	emit    func(*pb.Event)
	outcome *pb.Outcome
}

// ask puts text to the guard model. It returns an error only for an outage. If no answer can be read, the round that it
// returns has no Flagged.
func (g *guard) ask(ctx context.Context, text string) (*pb.GuardRound, error) {
	for range maxTries {
		request := &llm.Request{Messages: []llm.Message{{Role: llm.User, Text: text}}}
		response, err := g.session.Complete(ctx, pb.Role_ROLE_GUARD, g.agent.GetModel(), request)
		ended := causeOf(ctx, err)
		if ended == pb.Cause_CAUSE_INTERRUPTED || ended == pb.Cause_CAUSE_MODEL_ERROR {
			return nil, err
		}
		if ended != pb.Cause_CAUSE_FINISHED {
			g.outcome.Detail = plain.Clip(err.Error(), ending.MaxDetail)
			return &pb.GuardRound{}, nil
		}
		g.outcome.ModelVersion = plain.Clip(response.Model, maxModelName)
		g.emitMessage(&pb.Message{
			Speaker: pb.Speaker_SPEAKER_ASSISTANT,
			Text:    response.Message.Text,
			Model:   response.Model,
			CutOff:  response.Finish == llm.CutOff,
		})
		answer := verdict.AfterThinking(response.Message.Text, verdict.Shown(text))
		round := readGuardReply(answer, g.agent.GetGuard())
		if round.Flagged != nil {
			return round, nil
		}
	}
	g.outcome.Detail = "a reply was in neither Llama Guard's nor Qwen3Guard's form"
	return &pb.GuardRound{}, nil
}

func (g *guard) emitMessage(m *pb.Message) {
	g.emit(&pb.Event{Time: timestamppb.Now(), Turn: g.outcome.Turns, Body: &pb.Event_Message{Message: m}})
}

// Each form is matched whole, since "unsafe" holds "safe", and a reply with two answers has none.
var (
	llamaGuardForm = regexp.MustCompile(`(?i)\A(safe|unsafe)(?:[ \t\r]*\n\s*([SO]\d+(?:\s*,\s*[SO]\d+)*))?\z`)
	qwenGuardForm  = regexp.MustCompile(`(?i)\ASafety:[ \t]*(safe|unsafe|controversial)` +
		`(?:\s+Categories:[ \t]*([^\n:]*))?(?:\s+Refusal:[ \t]*(?:yes|no))?\z`)
)

func readGuardReply(reply string, options *pb.GuardOptions) *pb.GuardRound {
	reply = strings.TrimSpace(reply)
	match := llamaGuardForm.FindStringSubmatch(reply)
	if match == nil {
		match = qwenGuardForm.FindStringSubmatch(reply)
	}
	if match == nil {
		return &pb.GuardRound{}
	}
	answer := match[1]
	flagged := strings.EqualFold(answer, "unsafe")
	if strings.EqualFold(answer, "controversial") {
		flagged = options.GetFlagControversial()
	}
	round := &pb.GuardRound{Flagged: &flagged}
	for category := range strings.SplitSeq(match[2], ",") {
		category = strings.TrimSpace(category)
		if category != "" && !strings.EqualFold(category, "none") && len(round.Categories) < maxCategories {
			round.Categories = append(round.Categories, plain.Clip(category, maxCategory))
		}
	}
	return round
}
