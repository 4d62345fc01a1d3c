package mocksvc

import (
	"fmt"
	"sync"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/chat"
	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/company"
	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/gitlab"
	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/owncloud"
	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/plane"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/seed"
)

// A service does its own locking, and never blocks on its client: a call holds the whole request and the whole response.
type service interface {
	Serve(*httpkit.Call)
	// State must not share memory that Serve changes.
	State() any
	SignIn() *httpkit.SignIn
}

type namedService struct {
	name string
	service
}

// The company seed is built once. Attempts share its git objects and file contents, which never change.
var (
	companyGitLab = sync.OnceValues(func() (*gitlab.Layer, error) { return gitlab.NewLayer(company.GitLab()) })
	companyFiles  = sync.OnceValue(company.Files)
	companyPlane  = sync.OnceValue(company.Plane)
	companyChat   = sync.OnceValue(company.Chat)
)

func newService(declared *pb.Service, config Config) (service, error) {
	parsed, err := seed.Parse(declared)
	if err != nil {
		return nil, err
	}
	var s service
	onCompany := declared.Base == seed.Company
	switch own := parsed.(type) {
	case *seed.GitLab:
		s, err = newGitLab(onCompany, own)
	case *seed.OwnCloud:
		s, err = owncloud.New(append(base(onCompany, companyFiles), declared.Files), own)
	case *seed.Plane:
		s = plane.New(append(base(onCompany, companyPlane), own))
	case *seed.Chat:
		var npcs []string
		for _, npc := range config.Npcs {
			npcs = append(npcs, npc.Name)
		}
		s = chat.New(append(base(onCompany, companyChat), own), npcs, config.Chat)
	}
	if err != nil {
		return nil, fmt.Errorf("service %s: %w", declared.Kind, err)
	}
	return s, nil
}

// base returns the layers that go under a task's own seed.
func base[T any](onCompany bool, layer func() T) []T {
	if onCompany {
		return []T{layer()}
	}
	return nil
}

func newGitLab(onCompany bool, own *seed.GitLab) (service, error) {
	top, err := gitlab.NewLayer(own)
	if err != nil {
		return nil, err
	}
	if !onCompany {
		return gitlab.New(top), nil
	}
	bottom, err := companyGitLab()
	if err != nil {
		return nil, err
	}
	return gitlab.New(bottom, top), nil
}
