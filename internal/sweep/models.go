package sweep

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/limits"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

type model struct {
	API               string                `yaml:"api"`
	BaseURL           textfile.List[string] `yaml:"base_url"`
	Model             string                `yaml:"model"`
	APIKeyEnv         string                `yaml:"api_key_env"`
	Params            textfile.Node         `yaml:"params"`
	MaxTokens         uint32                `yaml:"max_tokens"`
	ContextWindow     uint32                `yaml:"context_window"`
	MaxConcurrent     uint32                `yaml:"max_concurrent"`
	RequestsPerMinute uint32                `yaml:"requests_per_minute"`
	Price             *price                `yaml:"price"`
	Timeout           textfile.Duration     `yaml:"timeout"`
	Retries           *uint32               `yaml:"retries"`
	WorkerLabels      map[string]string     `yaml:"worker_labels"`
	Images            *bool                 `yaml:"images"`
	Auth              string                `yaml:"auth"`
	Errors            *errorPatterns        `yaml:"errors"`
}

type errorPatterns struct {
	Overflow textfile.List[string] `yaml:"overflow"`
	Filter   textfile.List[string] `yaml:"filter"`
	Throttle textfile.List[string] `yaml:"throttle"`
	NoCredit textfile.List[string] `yaml:"no_credit"`
}

type price struct {
	Input       *float64 `yaml:"input"`
	Output      *float64 `yaml:"output"`
	CachedInput *float64 `yaml:"cached_input"`
	CacheWrite  *float64 `yaml:"cache_write"`
}

func (r *reader) models() error {
	entries, err := r.file.Models.Entries()
	if err != nil {
		return err
	}
	if len(entries) > maxAgents {
		return r.file.Models.Errorf("holds more than the limit of %d models", maxAgents)
	}
	for _, entry := range entries {
		m, err := parseModel(entry.Key, entry.Value)
		if err != nil {
			return err
		}
		r.sweep.Models = append(r.sweep.Models, m)
	}
	return nil
}

func parseModel(name string, n textfile.Node) (*pb.Model, error) {
	key := n.Get("api_key")
	if key.Present() {
		return nil, key.Errorf("a key does not belong in a sweep; put it in an environment variable, and name that in api_key_env")
	}
	var m model
	if err := cmp.Or(checkName(n, name), n.Decode(&m)); err != nil {
		return nil, err
	}
	out := &pb.Model{
		Name: name, Model: cmp.Or(strings.TrimSpace(m.Model), name), ApiKeyEnv: strings.TrimSpace(m.APIKeyEnv),
		MaxTokens: int64(m.MaxTokens), ContextWindow: int64(m.ContextWindow),
		MaxConcurrent: m.MaxConcurrent, RequestsPerMinute: m.RequestsPerMinute,
		Timeout: limits.Time(m.Timeout), Retries: m.Retries, WorkerLabels: m.WorkerLabels, Images: m.Images,
	}
	err := cmp.Or(m.endpoint(n, out), m.auth(n, out), m.params(out), m.Price.store(n.Get("price"), out), m.Errors.store(n.Get("errors"), out))
	if err != nil {
		return nil, err
	}
	return out, nil
}

func (m model) auth(n textfile.Node, out *pb.Model) error {
	if m.Auth == "" {
		return nil
	}
	auth, err := n.Get("auth").Choice("bearer", "x-api-key", "api-key")
	out.Auth = auth
	return err
}

const (
	maxErrorPatterns = 100
	maxErrorPattern  = 1000
)

func (e *errorPatterns) store(n textfile.Node, out *pb.Model) error {
	if e == nil || len(e.Overflow)+len(e.Filter)+len(e.Throttle)+len(e.NoCredit) == 0 {
		return nil
	}
	out.Errors = &pb.ErrorPatterns{Overflow: e.Overflow, Filter: e.Filter, Throttle: e.Throttle, NoCredit: e.NoCredit}
	return cmp.Or(
		checkErrorPatterns(n.Get("overflow"), e.Overflow),
		checkErrorPatterns(n.Get("filter"), e.Filter),
		checkErrorPatterns(n.Get("throttle"), e.Throttle),
		checkErrorPatterns(n.Get("no_credit"), e.NoCredit),
	)
}

func checkErrorPatterns(n textfile.Node, patterns []string) error {
	if len(patterns) > maxErrorPatterns {
		return n.Errorf("holds more than the limit of %d patterns", maxErrorPatterns)
	}
	for i, pattern := range patterns {
		if len(pattern) > maxErrorPattern {
			return n.Index(i).Errorf("is longer than the limit of %d bytes", maxErrorPattern)
		}
		re, err := regexp.Compile(pattern)
		if err != nil {
			return n.Index(i).Errorf("is not a regular expression: %v", err)
		}
		// Such a pattern would turn every outage into the fault that it names.
		if re.MatchString("") {
			return n.Index(i).Errorf("matches every error; give some of the provider's own words")
		}
	}
	return nil
}

// Real keys are far longer than any variable's name, and some are made of the same characters.
var variableName = regexp.MustCompile(`^(?:[A-Z_][A-Z0-9_]{0,99}|[A-Za-z_]\w{0,29})$`)

// The value is not shown, since it may be the key.
const notVariable = "must be the name of an environment variable, such as OPENAI_API_KEY, with no $ and not the key itself"

// ModelAt returns a chat-completions model that is given by flags, checked as one in a sweep is. keyEnv may be empty.
func ModelAt(name, address, keyEnv string) (*pb.Model, error) {
	base, err := baseURL(address)
	if err != nil {
		return nil, textfile.Errorf("", 0, "the base URL %v", err)
	}
	if keyEnv != "" && !variableName.MatchString(keyEnv) {
		return nil, textfile.Errorf("", 0, "the key's variable %s", notVariable)
	}
	return &pb.Model{Name: name, Model: name, Api: pb.Api_API_OPENAI, BaseUrls: []string{base}, ApiKeyEnv: keyEnv}, nil
}

func (m model) endpoint(n textfile.Node, out *pb.Model) error {
	api := "openai"
	// With neither, a sweep meant for a local server would go to a vendor.
	if n.Get("api").Present() || len(m.BaseURL) == 0 {
		var err error
		api, err = n.Get("api").Choice("openai", "openai-responses", "anthropic")
		if err != nil {
			return err
		}
	}
	out.Api = pb.Api(pb.Api_value["API_"+strings.ToUpper(strings.ReplaceAll(api, "-", "_"))])
	for i, written := range m.BaseURL {
		base, err := baseURL(written)
		if err != nil {
			return n.Get("base_url").Index(i).Errorf("%v", err)
		}
		if !slices.Contains(out.BaseUrls, base) {
			out.BaseUrls = append(out.BaseUrls, base)
		}
	}
	switch {
	case out.ApiKeyEnv != "" && !variableName.MatchString(out.ApiKeyEnv):
		return n.Get("api_key_env").Errorf(notVariable)
	case out.ApiKeyEnv == "" && len(out.BaseUrls) == 0:
		vendor, _, _ := strings.Cut(api, "-")
		out.ApiKeyEnv = strings.ToUpper(vendor) + "_API_KEY"
	}
	return nil
}

func baseURL(written string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(written))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return "", errors.New("must be a URL that starts with http:// or https://, such as http://127.0.0.1:8000/v1")
	case u.User != nil || u.Query().Has("key") || u.Query().Has("api_key") || u.Query().Has("api-key"):
		return "", errors.New("must not hold a password or key, since the sweep is stored with the run; use api_key_env")
	}
	// People often paste the whole endpoint.
	u.Path = strings.TrimRight(u.Path, "/")
	for _, endpoint := range []string{"/chat/completions", "/responses", "/messages"} {
		u.Path = strings.TrimSuffix(u.Path, endpoint)
	}
	return u.String(), nil
}

func (m model) params(out *pb.Model) error {
	entries, err := m.Params.Entries()
	if err != nil || len(entries) == 0 {
		return err
	}
	data, err := m.Params.JSON()
	out.Params = string(data)
	return err
}

func (p *price) store(n textfile.Node, out *pb.Model) error {
	if p == nil {
		return nil
	}
	if p.Input == nil || p.Output == nil {
		return n.Errorf("needs both input and output, in US dollars for a million tokens")
	}
	for _, amount := range []*float64{p.Input, p.Output, p.CachedInput, p.CacheWrite} {
		if amount != nil && *amount < 0 {
			return n.Errorf("cannot be below zero")
		}
	}
	out.Price = &pb.Price{Input: *p.Input, Output: *p.Output, CachedInput: p.CachedInput, CacheWrite: p.CacheWrite}
	return nil
}

// modelNamed returns the name of the sweep's model to which n refers.
func (r *reader) modelNamed(n textfile.Node) (string, error) {
	var name string
	if err := n.Decode(&name); err != nil {
		return "", err
	}
	names := modelNames(r.sweep)
	i := slices.IndexFunc(names, func(known string) bool { return strings.EqualFold(known, name) })
	switch {
	case slices.Contains(names, name):
		return name, nil
	case i >= 0:
		return names[i], nil
	case name == "":
		return "", n.Errorf("is missing; name one of the sweep's models")
	case len(names) == 0:
		return "", n.Errorf("unknown model %s; the sweep has no models", textfile.Quote(name))
	default:
		return "", n.Errorf("unknown model %s%s", textfile.Quote(name), textfile.Suggest(name, names))
	}
}
