package npc

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
)

func TestScriptedColleague(t *testing.T) {
	var events []*pb.Event
	colleagues := NewColleagues([]*pb.Npc{
		{Name: "Dana Reyes", Script: []*pb.NpcLine{{Match: "list", Reply: "Send it.", Once: true}, {Reply: "Today."}}},
		{Name: "Dana Wu", Script: []*pb.NpcLine{{Reply: "Hi."}}},
	}, nil, func(e *pb.Event) { events = append(events, e) })

	for _, c := range [][2]string{{"dana_reyes", "Send it."}, {"REYES", "Today."}, {"Dana Wu", "Hi."}} {
		got, err := colleagues.Chat(t.Context(), c[0], "The LIST?")
		if got != c[1] || err != nil {
			t.Errorf("%s said %q, %v; want %q", c[0], got, err, c[1])
		}
	}
	_, err := colleagues.Chat(t.Context(), "Dana", "Hello")
	if err == nil || !strings.Contains(err.Error(), "Dana Reyes, Dana Wu") {
		t.Errorf("an ambiguous name gave %v", err)
	}
	if _, err := colleagues.Chat(t.Context(), "Wu", strings.Repeat("x", maxMessage+1)); err == nil {
		t.Error("an overlong message was taken")
	}
	if len(events) != 3 || events[1].GetChat().GetNpc() != "Dana Reyes" {
		t.Errorf("recorded %v", events)
	}
}

func TestColleagueRemembersAllButFailedExchanges(t *testing.T) {
	model := func(_ context.Context, r *llm.Request) (*llm.Response, error) {
		if !strings.Contains(r.Messages[0].Text, "Get the list.") {
			t.Errorf("the goal is missing from %q", r.Messages[0].Text)
		}
		if r.Messages[len(r.Messages)-1].Text == "filtered" {
			return nil, errors.New("content filter")
		}
		return &llm.Response{Message: llm.Message{Role: llm.Assistant, Text: fmt.Sprint(len(r.Messages))}}, nil
	}
	recorded := 0
	colleagues := NewColleagues([]*pb.Npc{{Name: "Bo", Goal: "Get the list."}}, model, func(*pb.Event) { recorded++ })
	for _, c := range [][2]string{{"a", "2"}, {"filtered", ""}, {"b", "4"}} {
		got, err := colleagues.Chat(t.Context(), "bo", c[0])
		if got != c[1] || (err != nil) != (c[1] == "") {
			t.Errorf("%q gave %q, %v", c[0], got, err)
		}
	}
	if recorded != 3 {
		t.Errorf("recorded %d exchanges", recorded)
	}
}

func TestUserWithoutModelAnswersOnlyQuestions(t *testing.T) {
	for said, want := range map[string]string{"Shall I delete it?": nudge, "Was it there? Yes.\n\nAll done.": "", "": ""} {
		got, err := NewUser("", nil).Answer(t.Context(), said)
		if got != want || err != nil {
			t.Errorf("%q gave %q, %v", said, got, err)
		}
	}
}
