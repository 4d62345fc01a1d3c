package mocksvc

import (
	"fmt"
	"sync"
	"time"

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
	secrets := httpkit.NewSecrets(config.Seed, declared.Kind)

	switch own := parsed.(type) {
	case *seed.GitLab:
		s, err = newGitLab(declared, own, secrets, config.Began)
	case *seed.OwnCloud:
		s, err = owncloud.New(append(baseLayers(declared, companyFiles), declared.Files), own, secrets)
	case *seed.Plane:
		s = plane.New(append(baseLayers(declared, companyPlane), own), secrets)
	case *seed.Chat:
		npcs := httpkit.Map(config.Npcs, (*pb.Npc).GetName)
		s = chat.New(append(baseLayers(declared, companyChat), own), npcs, config.Chat, secrets)
	}
	if err != nil {
		return nil, fmt.Errorf("service %s: %w", declared.Kind, err)
	}
	return s, nil
}

// baseLayers returns the layers that go under a task's own seed.
func baseLayers[T any](declared *pb.Service, layer func() T) []T {
	if declared.Base == seed.Company {
		return []T{layer()}
	}
	return nil
}

func newGitLab(declared *pb.Service, own *seed.GitLab, secrets httpkit.Secrets, began time.Time) (service, error) {
	top, err := gitlab.NewLayer(own)
	if err != nil {
		return nil, err
	}
	if declared.Base != seed.Company {
		return gitlab.New(secrets, began, top), nil
	}
	bottom, err := companyGitLab()
	if err != nil {
		return nil, err
	}
	return gitlab.New(secrets, began, bottom, top), nil
}
