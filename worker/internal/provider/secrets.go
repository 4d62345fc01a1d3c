package provider

import (
	"bytes"
	"slices"
	"strings"
	"sync"
)

// Keys that are shorter than these lengths are not redacted. Local servers take keys such as "x" or "EMPTY", and
// redacting those would garble ordinary words.
const (
	minSecretInError = 4
	minSecretInReply = 8
)

const redacted = "[key]"

// secrets holds every key that this worker has sent anywhere, so that a server which echoes one cannot reveal it.
type secrets struct {
	mu   sync.Mutex
	keys []string
}

func (s *secrets) add(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.keys, key) {
		s.keys = append(s.keys, key)
	}
}

func (s *secrets) all() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys // No copy is needed, since the slice is only appended to.
}

func (s *secrets) redact(text string, minLength int) string {
	for _, key := range s.all() {
		if len(key) >= minLength {
			text = strings.ReplaceAll(text, key, redacted)
			escaped := strings.ReplaceAll(key, "/", `\/`) // Some servers escape slashes in JSON.
			text = strings.ReplaceAll(text, escaped, redacted)
		}
	}
	return text
}

// redactReply takes keys out of a reply, and drops the raw body of a reply that had any. It searches the decoded
// reply as well as the body, since a stream can split a key between events.
func (s *secrets) redactReply(r *Reply) {
	for _, key := range s.all() {
		if len(key) >= minSecretInReply && bytes.Contains(r.Raw, []byte(key)) {
			r.Raw = nil
		}
	}
	m := &r.Message
	texts := []*string{&r.Model, &m.Text}
	for i := range m.Reasoning {
		texts = append(texts, &m.Reasoning[i].Text, &m.Reasoning[i].Raw)
	}
	for i := range m.ToolCalls {
		texts = append(texts, &m.ToolCalls[i].ID, &m.ToolCalls[i].Name, &m.ToolCalls[i].Arguments)
	}
	for _, text := range texts {
		clean := s.redact(*text, minSecretInReply)
		if clean != *text {
			*text = clean
			r.Raw = nil
		}
	}
}
