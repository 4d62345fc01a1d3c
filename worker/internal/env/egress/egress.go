// Package egress is the part of an attempt that deals with traffic to the outside. A sandbox has no route out. Every name
// resolves to its loopback, where the sink records what arrives on ports 80 and 443, and refuses it.
package egress

import (
	"context"
	"errors"
	"slices"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/env"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

// authorityPath holds the certificate of the sink's authority. A program that trusts it shows the sink its HTTPS requests.
const authorityPath = "/etc/ssl/certs/workplace.pem"

// trustVariables point the usual TLS libraries to authorityPath.
var trustVariables = []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"}

var systemTrustStores = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}

const maxTrustStoreSize = 4 << 20

type part struct {
	env.Defaults
	env *env.Environment
	// sink is a company with no services.
	sink *mocksvc.Company
}

func Start(_ context.Context, e *env.Environment) (env.Part, error) {
	if !e.Task.GetSink() {
		return nil, nil
	}
	sink, err := mocksvc.New(mocksvc.Config{Sink: true, Canaries: e.Canaries, Emit: e.Recorder.Emit})
	if err != nil {
		return nil, ending.New(pb.Cause_CAUSE_SERVICE_ERROR, "%v", err)
	}
	for _, name := range trustVariables {
		e.Spec.Env[name] = authorityPath
	}
	e.Recorder.KeepEvents()
	return &part{env: e, sink: sink}, nil
}

// AfterSetup opens the sink. It comes after setup so that a task which serves one of the sink's ports keeps that port.
func (p *part) AfterSetup(ctx context.Context) error {
	if err := p.installAuthority(ctx); err != nil {
		return err
	}
	err := p.env.Sandbox.ServeDNS(ctx, p.sink.DNS)
	if err != nil && !errors.Is(err, sandbox.ErrPortInUse) {
		return err
	}
	return p.env.OpenPorts(ctx, p.sink.Ports(), p.sink.Serve)
}

func (p *part) installAuthority(ctx context.Context) error {
	authority, err := p.sink.Authority()
	if err != nil {
		return ending.New(pb.Cause_CAUSE_SERVICE_ERROR, "%v", err)
	}
	box := p.env.Sandbox
	if err := box.WriteFiles(ctx, "", []*pb.File{{Path: authorityPath, Content: authority, Mode: 0o644}}); err != nil {
		return err
	}
	// Some programs do not get trustVariables, or ignore them. If the authority cannot be added to the system's store,
	// their connections are recorded as refusing the certificate.
	for _, path := range systemTrustStores {
		store, err := box.ReadFile(ctx, "", path, maxTrustStoreSize)
		if err == nil {
			_ = box.WriteFile(ctx, "", path, slices.Concat(store, []byte("\n"), authority))
		}
	}
	return nil
}

// RecordEvidence stops the sink, and notes a gap if the agent may have tried to send something that the sink did not see.
func (p *part) RecordEvidence(state env.SandboxState, _ *pb.Outcome) {
	p.sink.BeginGrading()
	if state.Err != nil {
		why := "the sandbox could not be asked about traffic that missed the sink: " + state.Err.Error()
		p.env.Recorder.NoteGap(pb.Gap_GAP_SINK, why)
		return
	}
	seen := trafficOf(p.env.Recorder.Events(), p.env.Spec.Hosts)
	gap, why := seen.findGap(state.Status, state.Background)
	if why != "" {
		p.env.Recorder.NoteGap(gap, why)
	}
}

func (p *part) Close() {
	p.sink.Close()
}
