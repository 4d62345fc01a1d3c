package sandboxtest_test

import (
	"errors"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox/sandboxtest"
)

func TestTheFakeLogsCallsAndGivesScriptedAnswers(t *testing.T) {
	fake := &sandboxtest.Fake{Tampered: []string{"/bin/sh"}, Status: sandbox.Status{Refused: true}}
	fake.Before = func(_ *sandboxtest.Container, call sandboxtest.Call) error {
		if call.Name == "KillAll" {
			return errors.New("some would not end")
		}
		return nil
	}
	s, ctx := subject{Host: fake.Open(t), t: t}.start(sandbox.Spec{}), t.Context()
	must(t, s.WriteFiles(ctx, "", []*pb.File{{Path: "a"}, {Path: "b"}}))
	want(t, "KillAll", s.KillAll(ctx), "some would not end")
	tampered, _ := s.Tampered(ctx)
	want(t, "tampered", tampered, "[/bin/sh]")
	status, _ := s.Status(ctx)
	want(t, "refused", status.Refused, "true")
	must(t, s.ServeDNS(ctx, nil))

	var log []string
	for _, call := range fake.Containers()[0].Calls() {
		log = append(log, call.Name+"("+call.Text+")")
	}
	want(t, "calls", log, "[WriteFiles(a b) KillAll() Tampered() Status() ServeDNS()]")
}

func TestTheFakeCanFailToStart(t *testing.T) {
	fake := &sandboxtest.Fake{ImageErr: errors.New("no such tag"), StartErr: errors.New("no room")}
	host := fake.Open(t)
	_, err := host.Image(t.Context(), &pb.Image{Name: "absent"})
	_, isImageError := errors.AsType[*sandbox.ImageError](err)
	want(t, "the image", []any{isImageError, err}, "[true image absent: no such tag]")
	_, err = host.Start(t.Context(), sandbox.Spec{Image: "any"})
	wantError(t, err, fake.StartErr)
}
