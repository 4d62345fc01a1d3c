package npc

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// ServeHTTP is Chat for the sandbox's shell command. The body is the command's arguments, as a JSON array.
func (c *Colleagues) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var args []string
	// The wider bound leaves room for escapes, and lets Chat refuse a long message in its own words.
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 8*maxMessage)).Decode(&args)
	if err != nil || len(args) < 2 {
		usage := "give a name and a message of at most %d KiB; you can reach: %s"
		http.Error(w, fmt.Sprintf(usage, maxMessage>>10, strings.Join(c.Names(), ", ")), http.StatusBadRequest)
		return
	}
	name := args[0]
	reply, err := c.Chat(r.Context(), name, strings.Join(args[1:], " "))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintf(w, "%s: %s\n", c.find(name).GetName(), reply)
}
