package stock

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func contextOf(t *testing.T, name string, env map[string]string) (map[string]string, error) {
	t.Helper()
	t.Setenv("PIP_CONFIG_FILE", os.DevNull)
	variables := []string{"PIP_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST"}
	for _, variable := range variables {
		t.Setenv(variable, env[variable])
	}
	recipe, _ := Find(name)
	files, err := recipe.Context(t.Context())
	besideDockerfile := map[string]string{}
	for _, file := range files {
		if file.Path != "Dockerfile" {
			besideDockerfile[file.Path] = string(file.Content)
		}
	}
	return besideDockerfile, err
}

func TestOnlyARecipeThatUsesPipGetsTheHostsSettings(t *testing.T) {
	certificates := filepath.Join(t.TempDir(), "corp.pem")
	if err := os.WriteFile(certificates, []byte("certificates"), 0o600); err != nil {
		t.Fatal(err)
	}
	mirror := map[string]string{
		"PIP_INDEX_URL":    "https://ann:p%40ss@mirror.test/simple\r\n",
		"PIP_TRUSTED_HOST": "a.test\nb.test",
		"PIP_CERT":         certificates,
	}
	for _, c := range []struct {
		name      string
		env, want map[string]string
	}{
		{Base, mirror, map[string]string{}},
		{Workstation, nil, map[string]string{"pip/pip.conf": "[global]\n"}},
		{Workstation, mirror, map[string]string{
			"pip/ca.pem": "certificates",
			"pip/pip.conf": "[global]\nindex-url = https://ann:p%40ss@mirror.test/simple\ntrusted-host = a.test b.test\n" +
				"cert = /etc/host-pip/ca.pem\n",
		}},
	} {
		got, err := contextOf(t, c.name, c.env)
		diff := cmp.Diff(c.want, got)
		if err != nil || diff != "" {
			t.Errorf("%s with %v: %v\n%s", c.name, c.env, err, diff)
		}
	}
}

func TestMissingCertificatesAreNamed(t *testing.T) {
	_, err := contextOf(t, Workstation, map[string]string{"PIP_CERT": "/no/such.pem"})
	if err == nil || !strings.Contains(err.Error(), "PIP_CERT") || !strings.Contains(err.Error(), "/no/such.pem") {
		t.Errorf("got %v", err)
	}
}
