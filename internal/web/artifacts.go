package web

import (
	"bytes"
	"io"
	"mime"
	"net/http"
	"path"

	"github.com/gauntlet-grid/gauntlet/internal/lib/tarball"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// serveArtifact serves the artifact of one event: a file as it is, and a folder as an archive. An agent wrote it, so it is only
// ever an attachment, under a policy that would keep it from running even if a browser showed it.
func serveArtifact(w http.ResponseWriter, _ *request, event *pb.Event) {
	artifact := event.GetArtifact()
	if !artifact.GetStored() {
		http.Error(w, "That event holds no stored artifact.", http.StatusNotFound)
		return
	}
	name := path.Base(artifact.GetDestination())
	var content io.Reader
	var err error
	if artifact.GetState() == "file" {
		content, err = tarball.OnlyFile(artifact.GetArchive())
	} else {
		name += ".tar.gz"
		content = bytes.NewReader(artifact.GetArchive())
	}
	if err != nil {
		writeError(w, err)
		return
	}
	header := w.Header()
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	header.Set("Content-Security-Policy", basePolicy+"; sandbox allow-downloads")
	_, _ = io.Copy(w, content) // An error means that the browser has gone.
}
