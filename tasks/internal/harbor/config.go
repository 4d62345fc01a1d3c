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

// maxConfigSize also limits the parser's stack, since the parser recurses on nested values.
const maxConfigSize = 128 << 10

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

// phase has the settings that the agent and the verifier both have.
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
	// AllowInternet is the older way to set the network's mode. Harbor takes a boolean or its name.
	AllowInternet any `toml:"allow_internet"`
}

type healthcheck struct {
	Command     string  `toml:"command"`
	Interval    seconds `toml:"interval_sec"`
	StartPeriod seconds `toml:"start_period_sec"`
	Retries     uint16  `toml:"retries"`
}

type seconds float64

// orDefault returns s as a duration of at most a year, or the fallback if s is not above zero.
func (s seconds) orDefault(fallback time.Duration) *durationpb.Duration {
	const year = 365 * 24 * 60 * 60
	if s > 0 {
		nanoseconds := float64(min(s, year)) * float64(time.Second)
		return durationpb.New(time.Duration(nanoseconds))
	}
	return durationpb.New(fallback)
}

func parseConfig(file, text string) (*config, error) {
	if len(text) > maxConfigSize {
		return nil, textfile.Errorf(file, 0, "is larger than the limit of %s", textfile.Size(maxConfigSize))
	}
	var parsed config
	if err := toml.Unmarshal([]byte(text), &parsed); err != nil {
		return nil, explainTOMLError(file, text, err)
	}
	return &parsed, nil
}

// wrongType matches the library's message for a value of the wrong type, which names Go types that a user does not know.
var wrongType = regexp.MustCompile(`^cannot (?:decode TOML|store an?) (.+?) in(?:to)? .*`)

// explainTOMLError quotes the line at fault, which shows any character that an editor hides.
func explainTOMLError(file, text string, err error) error {
	cause := strings.TrimPrefix(err.Error(), "toml: ")
	cause = wrongType.ReplaceAllString(cause, "the value has the wrong type ($1)")
	fault, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return textfile.Errorf(file, 0, "%s", cause)
	}
	lines := strings.Split(text, "\n")
	line, _ := fault.Position()
	line = min(max(line, 1), len(lines))
	return textfile.Errorf(file, line, "%s, in %s", cause, textfile.Quote(lines[line-1]))
}

// unsupportedFeatures names the features that the task uses and that running it here would silently drop.
func (c *config) unsupportedFeatures() []string {
	env := c.Environment
	verifier := c.Verifier
	isUsed := map[string]bool{
		"several steps ([[steps]])":      len(c.Steps) > 0,
		"GPUs":                           env.GPUs > 0,
		"a TPU":                          env.TPU != nil,
		"the operating system " + env.OS: env.OS != "" && !strings.EqualFold(env.OS, "linux"),
		"MCP servers":                    len(env.MCPServers) > 0,
		"skills (skills_dir)":            env.SkillsDir != "",
		"a separate verifier":            verifier.Mode == "separate" || (verifier.Mode == "" && verifier.Environment != nil),
		"collection (verifier.collect)":  len(verifier.Collect) > 0,
	}
	var names []string
	for name, used := range isUsed {
		if used {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (p phase) userOr(fallback string) string {
	if p.User == nil {
		return fallback
	}
	return fmt.Sprint(p.User)
}

func (c *config) limits() (*pb.Limits, error) {
	const (
		maxCPUs = 4096
		// Harbor limits an agent by time alone, so these two are generous.
		steps     = 500
		processes = 2048
	)
	env := c.Environment
	if !isWithin(env.CPUs, maxCPUs) {
		return nil, fmt.Errorf("cpus must be from 0 to %d", maxCPUs)
	}
	memory, memoryErr := parseSize("memory", env.MemoryMB, env.Memory)
	disk, diskErr := parseSize("storage", env.StorageMB, env.Storage)
	timeout := c.Agent.Timeout.orDefault(time.Hour)
	return &pb.Limits{
		Time:        timeout,
		CommandTime: timeout,
		Steps:       steps,
		Processes:   processes,
		Cpus:        env.CPUs,
		Memory:      memory,
		Disk:        disk,
	}, errors.Join(memoryErr, diskErr)
}

// isWithin reports whether a number is from zero to limit. TOML has nan, which is not.
func isWithin(number, limit float64) bool {
	return number >= 0 && number <= limit
}

// parseSize returns a size in bytes. A task gives it in megabytes under KEY_mb, as text such as "2G" under KEY, or both.
func parseSize(key string, megabytes float64, text string) (int64, error) {
	if !isWithin(megabytes, math.MaxInt32) {
		return 0, fmt.Errorf("%s_mb is out of range", key)
	}
	bytes := int64(megabytes * (1 << 20))
	if text == "" {
		return bytes, nil
	}
	parsed, ok := textfile.ParseSize(text)
	switch {
	case !ok:
		return 0, fmt.Errorf("%s is %s, not a size such as 2G", key, textfile.Quote(text))
	case bytes != 0 && bytes != int64(parsed):
		return 0, fmt.Errorf("%s and %[1]s_mb disagree", key)
	default:
		return int64(parsed), nil
	}
}

// labels returns the metadata by which tasks can be grouped: short texts, other than the author's details.
func (c *config) labels() map[string]string {
	const maxLabelSize = 64
	labels := map[string]string{}
	for name, value := range c.Metadata {
		text, isText := value.(string)
		if isText && len(text) <= maxLabelSize && !strings.HasPrefix(name, "author") {
			labels[name] = text
		}
	}
	return labels
}
