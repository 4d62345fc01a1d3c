package provider

import (
	"bytes"
	"slices"
	"strings"
	"sync"
)

// Local servers take keys such as "x" or "EMPTY". Hiding those would garble ordinary words.
const (
	shortestInError = 4
	shortestInReply = 8
)

const hidden = "[key]"

// secrets are all the keys that this worker has sent anywhere.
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
	return s.keys // only ever appended to
}

func (s *secrets) hide(text string, shortest int) string {
	for _, key := range s.all() {
		if len(key) >= shortest {
			text = strings.ReplaceAll(text, key, hidden)
			text = strings.ReplaceAll(text, strings.ReplaceAll(key, "/", `\/`), hidden) // as some servers write JSON
		}
	}
	return text
}

// hideInReply looks at the decoded reply as well as its bytes, since a stream can split a key between events.
func (s *secrets) hideInReply(r *Reply) {
	for _, key := range s.all() {
		if len(key) >= shortestInReply && bytes.Contains(r.Raw, []byte(key)) {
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
		clean := s.hide(*text, shortestInReply)
		if clean != *text {
			*text = clean
			r.Raw = nil
		}
	}
}
