package owncloud

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/net/webdav"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

// locks gives the WebDAV library's locks tokens that are the same in a rebuilt attempt. The library makes its own from
// the clock. The service's mutex protects it.
type locks struct {
	system  webdav.LockSystem
	secrets httpkit.Secrets
	created int
	// tokens has the library's token for each of ours.
	tokens map[string]string
}

func newLocks(secrets httpkit.Secrets) *locks {
	return &locks{system: webdav.NewMemLS(), secrets: secrets, tokens: map[string]string{}}
}

func (l *locks) Create(now time.Time, details webdav.LockDetails) (string, error) {
	inner, err := l.system.Create(now, details)
	if err != nil {
		return "", err
	}
	l.created++
	token := "opaquelocktoken:" + strings.ToLower(l.secrets.Text("lock", l.created))
	l.tokens[token] = inner
	return token, nil
}

func (l *locks) Confirm(now time.Time, name0, name1 string, conditions ...webdav.Condition) (func(), error) {
	conditions = slices.Clone(conditions)
	for i := range conditions {
		conditions[i].Token = l.tokens[conditions[i].Token]
	}
	return l.system.Confirm(now, name0, name1, conditions...)
}

func (l *locks) Refresh(now time.Time, token string, duration time.Duration) (webdav.LockDetails, error) {
	return l.system.Refresh(now, l.tokens[token], duration)
}

func (l *locks) Unlock(now time.Time, token string) error {
	if err := l.system.Unlock(now, l.tokens[token]); err != nil {
		return err
	}
	delete(l.tokens, token)
	return nil
}
