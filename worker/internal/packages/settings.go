package packages

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"
	"gopkg.in/ini.v1"

	"github.com/gauntlet-grid/gauntlet/worker/internal/mirror"
)

// settings says how a package manager on this machine reaches its registry.
type settings struct {
	// origin names the setting that url came from, for errors.
	origin string
	// url may hold a user and a password.
	url string
	// isRoute is true if url is from a sweep, which is trusted less than the worker's operator.
	isRoute       bool
	authorization string
	// The proxy settings win over the usual variables.
	httpProxy, httpsProxy, noProxy string
	// authorityFiles are trusted in addition to the system's store. Empty names are ignored.
	authorityFiles []string
	skipVerify     bool
}

func (s settings) proxyFunc() func(*url.URL) (*url.URL, error) {
	config := httpproxy.FromEnvironment()
	config.HTTPProxy = cmp.Or(s.httpProxy, config.HTTPProxy)
	config.HTTPSProxy = cmp.Or(s.httpsProxy, config.HTTPSProxy)
	config.NoProxy = cmp.Or(s.noProxy, config.NoProxy)
	return config.ProxyFunc()
}

func (s settings) authorities() (*x509.CertPool, error) {
	pool, err := x509.SystemCertPool()
	if err != nil {
		return nil, fault("the system's certificates cannot be read")
	}
	for _, path := range s.authorityFiles {
		if path == "" {
			continue
		}
		certificates, err := os.ReadFile(path)
		if err != nil || !pool.AppendCertsFromPEM(certificates) {
			return nil, fault("the CA file that goes with " + s.origin + " is missing, or holds no certificate")
		}
	}
	return pool, nil
}

// askTool is mirror.Ask with an error that may be shown.
func askTool(ctx context.Context, program string, args ...string) (string, error) {
	output, err := mirror.Ask(ctx, program, args...)
	if err != nil {
		return "", fault(err.Error())
	}
	return output, nil
}

func pipSettings(ctx context.Context, r *registry) (settings, error) {
	pip, err := mirror.ReadPip(ctx)
	if err != nil {
		return settings{}, fault(err.Error())
	}
	s := settings{
		origin:         "pip's index-url",
		url:            cmp.Or(pip.Get("index-url"), "https://"+r.host+r.root),
		httpProxy:      pip.Get("proxy"),
		httpsProxy:     pip.Get("proxy"),
		authorityFiles: []string{pip.Cert()},
	}
	base, err := url.Parse(s.url)
	if err == nil {
		trusted := strings.Fields(pip.Get("trusted-host"))
		s.skipVerify = slices.Contains(trusted, base.Host) || slices.Contains(trusted, base.Hostname())
	}
	return s, nil
}

func npmSettings(ctx context.Context, r *registry) (settings, error) {
	config, err := readNPMConfig(ctx)
	if err != nil {
		return settings{}, err
	}
	s := settings{
		origin:         "npm's registry",
		url:            cmp.Or(config["registry"], "https://"+r.host),
		httpProxy:      cmp.Or(config["https-proxy"], config["proxy"]),
		httpsProxy:     cmp.Or(config["https-proxy"], config["proxy"]),
		noProxy:        config["noproxy"],
		authorityFiles: []string{config["cafile"], os.Getenv("NODE_EXTRA_CA_CERTS")},
		skipVerify:     config["strict-ssl"] == "false",
	}
	s.authorization = npmAuthorization(config, s.url)
	return s, nil
}

var npmVariable = regexp.MustCompile(`\$\{[^${}]+\}`)

// readNPMConfig returns npm's global and user settings, and its variables. npm says where its global file is, but it will
// not print a token, or a URL that holds a password, so the files are read here.
func readNPMConfig(ctx context.Context) (map[string]string, error) {
	fromEnv := map[string]string{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		const prefix = "npm_config_"
		if !strings.HasPrefix(strings.ToLower(name), prefix) || value == "" {
			continue
		}
		name = name[len(prefix):]
		if !strings.HasPrefix(name, "//") {
			name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
		}
		fromEnv[name] = value
	}
	globalFile, err := askTool(ctx, "npm", "config", "get", "globalconfig")
	if err != nil {
		return nil, err
	}
	userFile := cmp.Or(fromEnv["userconfig"], filepath.Join(os.Getenv("HOME"), ".npmrc"))

	config := map[string]string{}
	options := ini.LoadOptions{KeyValueDelimiters: "=", AllowBooleanKeys: true, SpaceBeforeInlineComment: true}
	for _, path := range []string{strings.TrimSpace(globalFile), userFile} {
		file, err := ini.LoadSources(options, path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, fault("npm's settings in " + filepath.Base(path) + " cannot be read")
		}
		for name, value := range file.Section("").KeysHash() {
			value = npmVariable.ReplaceAllStringFunc(value, os.ExpandEnv)
			config[name] = strings.Trim(value, `"'`)
		}
	}
	maps.Copy(config, fromEnv)
	for _, name := range []string{"proxy", "https-proxy", "cafile"} {
		if config[name] == "null" || config[name] == "false" {
			delete(config, name)
		}
	}
	return config, nil
}

// npmAuthorization finds the credentials for a registry under the longest start of its URL that has any, as npm does.
func npmAuthorization(config map[string]string, registryURL string) string {
	base, err := url.Parse(registryURL)
	if err != nil {
		return ""
	}
	for scope := "//" + base.Host + strings.TrimRight(base.Path, "/"); len(scope) > len("//"); {
		get := func(name string) string { return cmp.Or(config[scope+"/:"+name], config[scope+":"+name]) }
		password, _ := base64.StdEncoding.DecodeString(get("_password"))
		switch {
		case get("_authToken") != "":
			return "Bearer " + get("_authToken")
		case get("_auth") != "":
			return "Basic " + get("_auth")
		case get("username") != "" && len(password) > 0:
			return basicAuthorization(get("username"), string(password))
		}
		scope = scope[:strings.LastIndex(scope, "/")]
	}
	return ""
}

// aptSetting matches a line of `apt-config dump`, such as Acquire::http::Proxy "http://proxy.example:3128";
var aptSetting = regexp.MustCompile(`(?m)^(\S+) "(.*)";$`)

func aptSettings(ctx context.Context, r *registry) (settings, error) {
	s := settings{origin: "apt's mirror"}
	var err error
	if r.name == "Debian" && mirror.Debian() != "" {
		s = settings{origin: "GAUNTLET_DEBIAN_MIRROR", url: mirror.Debian()}
	} else {
		s.url, err = aptMirror(ctx, r)
	}
	if err != nil {
		return settings{}, err
	}
	dump, err := askTool(ctx, "apt-config", "dump", "Acquire")
	if err != nil {
		return settings{}, err
	}
	values := map[string]string{}
	for _, match := range aptSetting.FindAllStringSubmatch(dump, -1) {
		values[strings.ToLower(match[1])] = match[2]
	}
	host, _ := splitURL(s.url)
	proxyFor := func(scheme string) string {
		return cmp.Or(values["acquire::"+scheme+"::proxy::"+host], values["acquire::"+scheme+"::proxy"])
	}
	s.httpProxy = proxyFor("http")
	s.httpsProxy = cmp.Or(proxyFor("https"), s.httpProxy)
	if s.httpsProxy == "DIRECT" || s.httpProxy == "DIRECT" {
		s.noProxy = "*"
	}
	s.authorityFiles = []string{values["acquire::https::cainfo"]}
	s.skipVerify = values["acquire::https::verify-peer"] == "false"
	return s, nil
}

// aptMirror returns the source from which this machine's apt gets an archive, or else the archive's public URL.
func aptMirror(ctx context.Context, r *registry) (string, error) {
	const format = "$(LABEL) $(ARCHITECTURE) $(REPO_URI)"
	targets, err := askTool(ctx, "apt-get", "indextargets", "--format", format, "Identifier: Packages")
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(targets) {
		fields := strings.Fields(line)
		if len(fields) != 3 || fields[1] == "all" {
			continue
		}
		// Ubuntu's two archives have the same label, and differ in their architectures.
		label := fields[0]
		if label == "Ubuntu" && fields[1] != "amd64" && fields[1] != "i386" {
			label = "Ubuntu-Ports"
		}
		source, err := url.Parse(fields[2])
		if label == r.name && err == nil && isWebURL(source) {
			return fields[2], nil
		}
	}
	return "http://" + r.host + r.root, nil
}
