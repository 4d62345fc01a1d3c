package stock

import (
	"bytes"
	"context"
	"fmt"
	"os"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/mirror"
)

// A recipe that installs from PyPI copies pipFolder from its build context to pipFolderInStage.
const (
	pipFolder        = "pip"
	pipFolderInStage = "/etc/host-pip"
	pipCertFile      = "ca.pem"
)

// pipOptions are those of the host's settings that say where pip finds packages.
var pipOptions = []string{"index-url", "extra-index-url", "trusted-host"}

// Context returns the files that the recipe is built from: its Dockerfile, and the host's pip settings if it copies them.
// The settings are files and not build arguments, because the engine shows arguments in its list of images.
func (r Recipe) Context(ctx context.Context) ([]*pb.File, error) {
	files := []*pb.File{{Path: "Dockerfile", Content: withMirror(r.Dockerfile)}}
	if !bytes.Contains(r.Dockerfile, []byte(pipFolderInStage)) {
		return files, nil
	}
	pip, err := mirror.ReadPip(ctx)
	if err != nil {
		return nil, err
	}
	config := []byte("[global]\n")
	for _, option := range pipOptions {
		value := pip.Get(option)
		if value != "" {
			config = fmt.Appendf(config, "%s = %s\n", option, value)
		}
	}
	certPath := pip.Cert()
	if certPath != "" {
		certificates, err := os.ReadFile(certPath)
		if err != nil {
			return nil, fmt.Errorf("read the certificates that PIP_CERT, pip.conf or a CA_BUNDLE variable names: %w", err)
		}
		files = append(files, &pb.File{Path: pipFolder + "/" + pipCertFile, Content: certificates})
		config = fmt.Appendf(config, "cert = %s/%s\n", pipFolderInStage, pipCertFile)
	}
	return append(files, &pb.File{Path: pipFolder + "/pip.conf", Content: config}), nil
}
