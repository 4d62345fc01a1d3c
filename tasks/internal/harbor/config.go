package harbor

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

// The parser recurses on nested values, so the size also bounds its stack.
const maxConfig = 128 << 10

// config is task.toml. As in Harbor, unknown keys are ignored.
type config struct {
	Metadata    map[string]any `toml:"metadata"`
	Steps       []any          `toml:"steps"`
	Agent       phase          `toml:"agent"`
	Verifier    verifier       `toml:"verifier"`
	Environment environment    `toml:"environment"`
	Solution    struct {
		Env map[string]string `toml:"env"`
	} `toml:"solution"`
}

type network struct {
	Mode         string   `toml:"network_mode"`
	AllowedHosts []string `toml:"allowed_hosts"`
}

type phase struct {
	network
	Timeout seconds `toml:"timeout_sec"`
	// User is a name or a number.
	User any `toml:"user"`
}

type verifier struct {
	phase
	Env         map[string]string `toml:"env"`
	Mode        string            `toml:"environment_mode"`
	Environment map[string]any    `toml:"environment"`
	Collect     []any             `toml:"collect"`
}

type environment struct {
	network
	Image        string            `toml:"docker_image"`
	BuildTimeout seconds           `toml:"build_timeout_sec"`
	OS           string            `toml:"os"`
	CPUs         float64           `toml:"cpus"`
	MemoryMB     float64           `toml:"memory_mb"`
	Memory       string            `toml:"memory"`
	StorageMB    float64           `toml:"storage_mb"`
	Storage      string            `toml:"storage"`
	GPUs         float64           `toml:"gpus"`
	TPU          map[string]any    `toml:"tpu"`
	Workdir      string            `toml:"workdir"`
	Env          map[string]string `toml:"env"`
	SkillsDir    string            `toml:"skills_dir"`
	MCPServers   []any             `toml:"mcp_servers"`
	Healthcheck  *healthcheck      `toml:"healthcheck"`
}

type healthcheck struct {
	Command     string  `toml:"command"`
	Interval    seconds `toml:"interval_sec"`
	StartPeriod seconds `toml:"start_period_sec"`
	Retries     uint16  `toml:"retries"`
}

type seconds float64

// or returns s, or the fallback if s is not a usable time.
func (s seconds) or(fallback time.Duration) *durationpb.Duration {
	const year = 365 * 24 * 60 * 60
	if s > 0 {
		return durationpb.New(time.Duration(float64(min(s, year)) * float64(time.Second)))
	}
	return durationpb.New(fallback)
}

func parseConfig(place, text string) (*config, error) {
	if len(text) > maxConfig {
		return nil, textfile.Errorf(place, 0, "is larger than the limit of %s", textfile.Size(maxConfig))
	}
	var c config
	if err := toml.Unmarshal([]byte(text), &c); err != nil {
		return nil, configError(place, text, err)
	}
	return &c, nil
}

// The library's message for a value of the wrong type goes on to name Go's types.
var wrongType = regexp.MustCompile(`^cannot (?:decode TOML|store an?) (.+?) in(?:to)? .*`)

// configError quotes the line at fault, which shows a character that an editor hides.
func configError(place, text string, err error) error {
	cause := wrongType.ReplaceAllString(strings.TrimPrefix(err.Error(), "toml: "), "the value has the wrong type ($1)")
	fault, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return textfile.Errorf(place, 0, "%s", cause)
	}
	lines := strings.Split(text, "\n")
	line, _ := fault.Position()
	line = min(max(line, 1), len(lines))
	return textfile.Errorf(place, line, "%s, in %s", cause, textfile.Quote(lines[line-1]))
}

// unsupported names the features that the task uses and that running it here would silently drop.
func (c *config) unsupported() []string {
	e := c.Environment
	v := c.Verifier
	var names []string
	for name, used := range map[string]bool{
		"several steps ([[steps]])":     len(c.Steps) > 0,
		"GPUs":                          e.GPUs > 0,
		"a TPU":                         e.TPU != nil,
		"the operating system " + e.OS:  e.OS != "" && !strings.EqualFold(e.OS, "linux"),
		"MCP servers":                   len(e.MCPServers) > 0,
		"skills (skills_dir)":           e.SkillsDir != "",
		"a network allowlist":           e.allows() || v.allows() || c.Agent.allows(),
		"a separate verifier":           v.Mode == "separate" || v.Mode == "" && v.Environment != nil,
		"collection (verifier.collect)": len(v.Collect) > 0,
	} {
		if used {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (n network) allows() bool { return n.Mode == "allowlist" || len(n.AllowedHosts) > 0 }

func (p phase) user(fallback string) string {
	if p.User == nil {
		return fallback
	}
	return fmt.Sprint(p.User)
}

func (c *config) limits() (*pb.Limits, error) {
	// Harbor bounds an agent by time alone.
	const steps, processes, mostCPUs = 500, 2048, 4096
	e := c.Environment
	if !(e.CPUs >= 0 && e.CPUs <= mostCPUs) {
		return nil, fmt.Errorf("cpus must be from 0 to %d", mostCPUs)
	}
	memory, memoryErr := size("memory", e.MemoryMB, e.Memory)
	disk, diskErr := size("storage", e.StorageMB, e.Storage)
	limit := c.Agent.Timeout.or(time.Hour)
	return &pb.Limits{Time: limit, CommandTime: limit, Steps: steps, Processes: processes, Cpus: e.CPUs, Memory: memory, Disk: disk},
		errors.Join(memoryErr, diskErr)
}

// size reconciles a size in megabytes with its older spelling, such as "2G".
func size(key string, megabytes float64, older string) (int64, error) {
	if !(megabytes >= 0 && megabytes <= math.MaxInt32) {
		return 0, fmt.Errorf("%s_mb is out of range", key)
	}
	bytes := int64(megabytes * (1 << 20))
	if older == "" {
		return bytes, nil
	}
	parsed, ok := textfile.ParseSize(older)
	switch {
	case !ok:
		return 0, fmt.Errorf("%s is %s, not a size such as 2G", key, textfile.Quote(older))
	case bytes != 0 && bytes != int64(parsed):
		return 0, fmt.Errorf("%s and %[1]s_mb disagree", key)
	default:
		return int64(parsed), nil
	}
}

// labels keeps the metadata by which tasks can be grouped.
func (c *config) labels() map[string]string {
	const longest = 64
	labels := map[string]string{}
	for name, value := range c.Metadata {
		text, ok := value.(string)
		if ok && len(text) <= longest && !strings.HasPrefix(name, "author") {
			labels[name] = text
		}
	}
	return labels
}
