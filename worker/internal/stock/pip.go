package stock

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// A recipe that installs from PyPI copies pipFolder from its build context to pipFolderInStage.
const (
	pipFolder        = "pip"
	pipFolderInStage = "/etc/host-pip"
	pipCertFile      = "ca.pem"
)

// pipVariables are those of the host's settings that say where pip finds packages.
var pipVariables = []string{"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST"}

// Context returns the files that the recipe is built from: its Dockerfile, and the host's pip settings if it copies them.
// The settings are files and not build arguments, because the engine shows arguments in its list of images.
func (r Recipe) Context() ([]*pb.File, error) {
	files := []*pb.File{{Path: "Dockerfile", Content: r.Dockerfile}}
	if !bytes.Contains(r.Dockerfile, []byte(pipFolderInStage)) {
		return files, nil
	}
	config := []byte("[global]\n")
	for _, variable := range pipVariables {
		// pip reads a list from words, and a line break would start another setting.
		value := strings.Join(strings.Fields(os.Getenv(variable)), " ")
		if value != "" {
			key := strings.ToLower(strings.TrimPrefix(variable, "PIP_"))
			config = fmt.Appendf(config, "%s = %s\n", key, value)
		}
	}
	certPath := cmp.Or(os.Getenv("PIP_CERT"), os.Getenv("REQUESTS_CA_BUNDLE"))
	if certPath != "" {
		certificates, err := os.ReadFile(certPath)
		if err != nil {
			return nil, fmt.Errorf("read the certificates that PIP_CERT or REQUESTS_CA_BUNDLE names: %w", err)
		}
		files = append(files, &pb.File{Path: pipFolder + "/" + pipCertFile, Content: certificates})
		config = fmt.Appendf(config, "cert = %s/%s\n", pipFolderInStage, pipCertFile)
	}
	return append(files, &pb.File{Path: pipFolder + "/pip.conf", Content: config}), nil
}
