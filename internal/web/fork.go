package web

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/internal/lib/shellword"
	"github.com/gauntlet-grid/gauntlet/internal/progress"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// forkCommands has the commands that go on from one step of an attempt, or else says why there are none.
type forkCommands struct {
	Fork    string `json:"fork,omitempty"`
	Shell   string `json:"shell,omitempty"`
	Problem string `json:"problem,omitempty"`
}

func (s *Server) forkCommands(r *request) (any, error) {
	// A sweep's name may pass to a later run, so the command has the id.
	run, err := s.client.Run(r.Context(), r.run)
	if err != nil {
		return nil, err
	}
	for event, err := range s.client.Events(r.Context(), &pb.ReadTrajectoryRequest{Run: run.GetId(), Attempt: r.attemptKey()}) {
		if err != nil {
			return nil, err
		}
		if event.GetStart().GetReplayable() {
			return forkCommandsFor(run.GetId(), r.attemptKey(), r.numbers["step"], s.connectionFlags), nil
		}
		if event.GetStart() != nil {
			break
		}
	}
	return forkCommands{Problem: "This attempt cannot be forked or replayed, because its model's replies were not recorded whole."}, nil
}

func forkCommandsFor(run string, key *pb.AttemptKey, step uint32, connectionFlags []string) forkCommands {
	arguments := []string{run, key.GetAgent(), key.GetTask(), fmt.Sprint(key.GetRepeat())}
	looksLikeFlag := slices.ContainsFunc(arguments, func(argument string) bool { return strings.HasPrefix(argument, "-") })
	command := func(more ...string) string {
		flags := slices.Concat([]string{"--step", fmt.Sprint(step)}, more, connectionFlags)
		words := slices.Concat(arguments, flags)
		if looksLikeFlag {
			words = slices.Concat(flags, []string{"--"}, arguments)
		}
		for i, word := range words {
			words[i] = shellword.QuoteIfNeeded(word)
		}
		return "gauntlet fork " + strings.Join(words, " ")
	}
	// A terminal acts on a pasted control character before the shell sees any quotes.
	if plain.Line(command()) != command() {
		return forkCommands{Problem: "The command is not shown, because a name in it has control characters that are not safe to paste."}
	}
	return forkCommands{Fork: command(), Shell: command("--shell")}
}

// forks returns the runs that are forks of one attempt.
func (s *Server) forks(r *request) (any, error) {
	parent, err := s.client.Run(r.Context(), r.run)
	if err != nil {
		return nil, err
	}
	reply, err := s.client.Runs.ListRuns(r.Context(), &pb.ListRunsRequest{})
	forks := []progress.Status{}
	for _, run := range reply.GetRuns() {
		derivation := run.GetDerivation()
		if derivation.GetRun() == parent.GetId() && proto.Equal(derivation.GetAttempt(), r.attemptKey()) {
			forks = append(forks, s.statusOf(run))
		}
	}
	return forks, err
}
