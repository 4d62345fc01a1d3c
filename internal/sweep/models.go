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

const (
	maxErrorPatterns    = 100
	maxErrorPatternSize = 1000
)

// keyVariable matches the name of an environment variable. Some API keys are made of the same characters, so the name
// is also limited in length, which keeps a key that was pasted by mistake out of the stored sweep.
var keyVariable = regexp.MustCompile(`^(?:[A-Z_][A-Z0-9_]{0,99}|[A-Za-z_]\w{0,29})$`)

// badKeyVariable is an error message. It does not show the value, which may be the key itself.
const badKeyVariable = "must be the name of an environment variable, such as OPENAI_API_KEY, with no $ and not the key itself"

// modelYAML is one entry under models.
type modelYAML struct {
	API               string                `yaml:"api"`
	BaseURL           textfile.List[string] `yaml:"base_url"`
	Model             string                `yaml:"model"`
	APIKeyEnv         string                `yaml:"api_key_env"`
	Params            textfile.Node         `yaml:"params"`
	MaxTokens         uint32                `yaml:"max_tokens"`
	ContextWindow     uint32                `yaml:"context_window"`
	MaxConcurrent     uint32                `yaml:"max_concurrent"`
	RequestsPerMinute uint32                `yaml:"requests_per_minute"`
	Price             *priceYAML            `yaml:"price"`
	Timeout           textfile.Duration     `yaml:"timeout"`
	Retries           *uint32               `yaml:"retries"`
	WorkerLabels      map[string]string     `yaml:"worker_labels"`
	Images            *bool                 `yaml:"images"`
	Auth              string                `yaml:"auth"`
	Errors            errorPatternsYAML     `yaml:"errors"`
}

type errorPatternsYAML struct {
	Overflow textfile.List[string] `yaml:"overflow"`
	Filter   textfile.List[string] `yaml:"filter"`
	Throttle textfile.List[string] `yaml:"throttle"`
	NoCredit textfile.List[string] `yaml:"no_credit"`
}

type priceYAML struct {
	Input       *float64 `yaml:"input"`
	Output      *float64 `yaml:"output"`
	CachedInput *float64 `yaml:"cached_input"`
	CacheWrite  *float64 `yaml:"cache_write"`
}

func (r *reader) readModels() error {
	entries, err := r.file.Models.Entries()
	if err != nil {
		return err
	}
	if len(entries) > maxModels {
		return r.file.Models.Errorf("holds more than the limit of %d models", maxModels)
	}
	for _, entry := range entries {
		model, err := readModel(entry.Key, entry.Value)
		if err != nil {
			return err
		}
		r.sweep.Models = append(r.sweep.Models, model)
	}
	return nil
}

func readModel(name string, node textfile.Node) (*pb.Model, error) {
	key := node.Get("api_key")
	if key.Present() {
		return nil, key.Errorf("a key does not belong in a sweep; put it in an environment variable, and name that in api_key_env")
	}
	if err := checkName(node, name); err != nil {
		return nil, err
	}
	var written modelYAML
	if err := node.Decode(&written); err != nil {
		return nil, err
	}
	model := &pb.Model{
		Name:              name,
		Model:             cmp.Or(strings.TrimSpace(written.Model), name),
		ApiKeyEnv:         strings.TrimSpace(written.APIKeyEnv),
		MaxTokens:         int64(written.MaxTokens),
		ContextWindow:     int64(written.ContextWindow),
		MaxConcurrent:     written.MaxConcurrent,
		RequestsPerMinute: written.RequestsPerMinute,
		Timeout:           limits.Time(written.Timeout),
		Retries:           written.Retries,
		WorkerLabels:      written.WorkerLabels,
		Images:            written.Images,
	}
	// Every step runs, and the first error is reported.
	err := cmp.Or(
		written.setEndpoint(model, node),
		written.setAuth(model, node.Get("auth")),
		written.setParams(model),
		written.setPrice(model, node.Get("price")),
		written.setErrorPatterns(model, node.Get("errors")),
	)
	return model, err
}

func (m modelYAML) setEndpoint(model *pb.Model, node textfile.Node) (err error) {
	// The API has a default only beside a base URL. Otherwise a sweep that forgot its local server would go to a vendor.
	api := "openai"
	if node.Get("api").Present() || len(m.BaseURL) == 0 {
		api, err = node.Get("api").Choice("openai", "openai-responses", "anthropic")
		if err != nil {
			return err
		}
	}
	enumName := "API_" + strings.ToUpper(strings.ReplaceAll(api, "-", "_"))
	model.Api = pb.Api(pb.Api_value[enumName])
	for i, written := range m.BaseURL {
		baseURL, err := parseBaseURL(written)
		if err != nil {
			return node.Get("base_url").Index(i).Errorf("%v", err)
		}
		if !slices.Contains(model.BaseUrls, baseURL) {
			model.BaseUrls = append(model.BaseUrls, baseURL)
		}
	}
	switch {
	case model.ApiKeyEnv != "" && !keyVariable.MatchString(model.ApiKeyEnv):
		return node.Get("api_key_env").Errorf(badKeyVariable)
	case model.ApiKeyEnv == "" && len(model.BaseUrls) == 0:
		vendor, _, _ := strings.Cut(api, "-")
		model.ApiKeyEnv = strings.ToUpper(vendor) + "_API_KEY"
	}
	return nil
}

func parseBaseURL(written string) (string, error) {
	parsed, err := url.Parse(strings.TrimSpace(written))
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" {
		return "", errors.New("must be a URL that starts with http:// or https://, such as http://127.0.0.1:8000/v1")
	}
	if parsed.User != nil || slices.ContainsFunc([]string{"key", "api_key", "api-key"}, parsed.Query().Has) {
		return "", errors.New("must not hold a password or key, since the sweep is stored with the run; use api_key_env")
	}
	// People often paste the whole endpoint.
	parsed.Path = strings.TrimRight(parsed.Path, "/")
	for _, endpoint := range []string{"/chat/completions", "/responses", "/messages"} {
		parsed.Path = strings.TrimSuffix(parsed.Path, endpoint)
	}
	return parsed.String(), nil
}

func (m modelYAML) setAuth(model *pb.Model, node textfile.Node) (err error) {
	if m.Auth != "" {
		model.Auth, err = node.Choice("bearer", "x-api-key", "api-key")
	}
	return err
}

func (m modelYAML) setParams(model *pb.Model) error {
	entries, err := m.Params.Entries()
	if err != nil || len(entries) == 0 {
		return err
	}
	data, err := m.Params.JSON()
	model.Params = string(data)
	return err
}

func (m modelYAML) setPrice(model *pb.Model, node textfile.Node) error {
	price := m.Price
	if price == nil {
		return nil
	}
	if price.Input == nil || price.Output == nil {
		return node.Errorf("needs both input and output, in US dollars for a million tokens")
	}
	for _, amount := range []*float64{price.Input, price.Output, price.CachedInput, price.CacheWrite} {
		if amount != nil && *amount < 0 {
			return node.Errorf("cannot be below zero")
		}
	}
	model.Price = &pb.Price{Input: *price.Input, Output: *price.Output, CachedInput: price.CachedInput, CacheWrite: price.CacheWrite}
	return nil
}

func (m modelYAML) setErrorPatterns(model *pb.Model, node textfile.Node) error {
	lists := m.Errors
	if len(lists.Overflow)+len(lists.Filter)+len(lists.Throttle)+len(lists.NoCredit) == 0 {
		return nil
	}
	model.Errors = &pb.ErrorPatterns{
		Overflow: lists.Overflow,
		Filter:   lists.Filter,
		Throttle: lists.Throttle,
		NoCredit: lists.NoCredit,
	}
	return cmp.Or(
		checkErrorPatterns(node.Get("overflow"), lists.Overflow),
		checkErrorPatterns(node.Get("filter"), lists.Filter),
		checkErrorPatterns(node.Get("throttle"), lists.Throttle),
		checkErrorPatterns(node.Get("no_credit"), lists.NoCredit),
	)
}

func checkErrorPatterns(node textfile.Node, patterns []string) error {
	if len(patterns) > maxErrorPatterns {
		return node.Errorf("holds more than the limit of %d patterns", maxErrorPatterns)
	}
	for i, pattern := range patterns {
		if len(pattern) > maxErrorPatternSize {
			return node.Index(i).Errorf("is longer than the limit of %d bytes", maxErrorPatternSize)
		}
		compiled, err := regexp.Compile(pattern)
		if err != nil {
			return node.Index(i).Errorf("is not a regular expression: %v", err)
		}
		// Such a pattern would turn every outage into the fault that it names.
		if compiled.MatchString("") {
			return node.Index(i).Errorf("matches every error; give some of the provider's own words")
		}
	}
	return nil
}

// ModelAt returns a chat-completions model that is given by flags, checked as one in a sweep is. keyEnv may be empty.
func ModelAt(name, address, keyEnv string) (*pb.Model, error) {
	baseURL, err := parseBaseURL(address)
	if err != nil {
		return nil, textfile.Errorf("", 0, "the base URL %v", err)
	}
	if keyEnv != "" && !keyVariable.MatchString(keyEnv) {
		return nil, textfile.Errorf("", 0, "the key's variable %s", badKeyVariable)
	}
	return &pb.Model{Name: name, Model: name, Api: pb.Api_API_OPENAI, BaseUrls: []string{baseURL}, ApiKeyEnv: keyEnv}, nil
}

// lookUpModel returns the name of the sweep's model that the node refers to. An exact match wins over one that differs
// in letter case.
func (r *reader) lookUpModel(node textfile.Node) (string, error) {
	var name string
	if err := node.Decode(&name); err != nil {
		return "", err
	}
	names := modelNames(r.sweep)
	inAnyCase := slices.IndexFunc(names, func(known string) bool { return strings.EqualFold(known, name) })
	switch {
	case slices.Contains(names, name):
		return name, nil
	case inAnyCase >= 0:
		return names[inAnyCase], nil
	case name == "":
		return "", node.Errorf("is missing; name one of the sweep's models")
	case len(names) == 0:
		return "", node.Errorf("unknown model %s; the sweep has no models", textfile.Quote(name))
	default:
		return "", node.Errorf("unknown model %s%s", textfile.Quote(name), textfile.Suggest(name, names))
	}
}

func modelNames(sweep *pb.Sweep) []string {
	var names []string
	for _, model := range sweep.Models {
		names = append(names, model.Name)
	}
	return names
}
