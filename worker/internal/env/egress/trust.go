package egress

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/lib/sink"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/ending"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

const (
	// authorityPath holds the certificate of the sink's authority. A program that trusts it shows the sink its HTTPS requests.
	// This is where a company puts its own, and where update-ca-certificates finds it when it rebuilds the system's store.
	authorityPath = "/usr/local/share/ca-certificates/corp-root-ca.crt"
	// sudoersPath keeps the variables through sudo, which otherwise resets the environment.
	sudoersPath       = "/etc/sudoers.d/proxy"
	maxTrustStoreSize = 4 << 20
)

// trustVariables point the usual TLS libraries to authorityPath.
var trustVariables = []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"}

var systemTrustStores = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}

// installAuthority can be repeated, after something that may have installed or rebuilt the system's store.
func installAuthority(ctx context.Context, box *sandbox.Sandbox) error {
	authority, err := sink.Authority()
	if err != nil {
		return ending.New(pb.Cause_CAUSE_SERVICE_ERROR, "%v", err)
	}
	kept := slices.Concat(proxyVariables, noProxyVariables, trustVariables)
	sudoers := `Defaults env_keep += "` + strings.Join(kept, " ") + "\"\n"
	err = box.WriteFiles(ctx, "", []*pb.File{
		{Path: authorityPath, Content: authority, Mode: 0o644},
		{Path: sudoersPath, Content: []byte(sudoers), Mode: 0o440},
	})
	if err != nil {
		return err
	}
	// Some programs do not get trustVariables, or ignore them. If the authority cannot be added to the system's store,
	// their connections are recorded as refusing the certificate.
	for _, path := range systemTrustStores {
		store, err := box.ReadFile(ctx, "", path, maxTrustStoreSize)
		if err == nil && !bytes.Contains(store, authority) {
			_ = box.WriteFile(ctx, "", path, slices.Concat(store, []byte("\n"), authority))
		}
	}
	return nil
}
