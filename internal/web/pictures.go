package web

import (
	"net/http"
	"slices"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// servePicture serves only the formats that cannot hold a script, whatever the agent called them.
func servePicture(w http.ResponseWriter, r *request, event *pb.Event) {
	pictures := picturesOf(event)
	index := int(r.numbers["index"])
	if index >= len(pictures) {
		http.NotFound(w, r.Request)
		return
	}
	data := pictures[index].GetData()
	format := http.DetectContentType(data)
	if !slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, format) {
		http.Error(w, "That is not a PNG, JPEG, GIF or WebP picture.", http.StatusUnsupportedMediaType)
		return
	}
	w.Header().Set("Content-Type", format)
	_, _ = w.Write(data) // An error means that the browser has gone.
}

func picturesOf(e *pb.Event) []*pb.Picture {
	return slices.Concat(e.GetMessage().GetPictures(), e.GetToolResult().GetPictures())
}
