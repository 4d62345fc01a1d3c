package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/rs/zerolog"

	"github.com/gauntlet-grid/gauntlet/internal/lib/grant"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/worker/internal/backends"
	"github.com/gauntlet-grid/gauntlet/worker/internal/keyring"
)

const maxSlots = 4096

var ErrConfig = errors.New("bad worker setting")

// Config has the same fields as worker.Config, which documents them.
type Config struct {
	Data         string
	Coordinators []string
	Credentials  *creds.Credentials
	Name         string
	Labels       map[string]string
	Slots        int
	Memory       int64
	Backend      string
	Runtime      string
	AllowBuild   bool
	AllowEgress  []string
	NoEngine     bool
	Keys         []string
	TrustSweep   bool
	Run          string
	Drain        <-chan struct{}
	DrainTimeout time.Duration
	ExitWhenIdle time.Duration
	Metrics      string
	Log          zerolog.Logger
}

// resolve validates the config, fills in its defaults, and returns the API keys that it allows the worker to use.
func (c *Config) resolve() (keyring.Keyring, error) {
	switch {
	case c.Data == "":
		return nil, errors.New("it needs a data folder")
	case c.Credentials == nil || c.Credentials.Role != creds.Worker:
		return nil, errors.New("it needs a worker's credentials, such as worker.pem")
	case c.Slots < 0 || c.Slots > maxSlots:
		return nil, fmt.Errorf("slots must be from 1 to %d", maxSlots)
	case c.Memory < 0:
		return nil, errors.New("memory cannot be negative")
	case c.DrainTimeout < 0:
		return nil, errors.New("--drain-timeout cannot be negative")
	case c.ExitWhenIdle < 0:
		return nil, errors.New("--exit-when-idle cannot be negative")
	}
	c.Backend = cmp.Or(c.Backend, backends.Default)
	if err := backends.CheckName(c.Backend); err != nil {
		return nil, err
	}
	if c.Name == "" {
		hostname, err := os.Hostname()
		if err != nil {
			return nil, fmt.Errorf("it needs a name: %w", err)
		}
		c.Name = hostname
	}
	allowEgress, err := grant.NormalizeList(c.AllowEgress)
	if err != nil {
		return nil, fmt.Errorf("--allow-egress: %w", err)
	}
	c.AllowEgress = allowEgress
	if c.TrustSweep {
		c.AllowBuild = true
		return keyring.Unrestricted(), nil
	}
	return keyring.New(c.Keys)
}

// packageFolder returns where the worker caches packages. The data folder of a worker that is tied to a run belongs to that
// run, so such a worker gets "", which means the user's cache folder.
func (c *Config) packageFolder() string {
	if c.Run != "" {
		return ""
	}
	return filepath.Join(c.Data, "packages")
}
