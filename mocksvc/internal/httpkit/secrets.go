package httpkit

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
)

// secretLength is that of [rand.Text].
const secretLength = 26

// Secrets makes up a service's tokens and sessions. They follow from a seed, so that a token which the agent was given
// still works when its attempt is rebuilt and its requests are repeated.
type Secrets struct{ seed, service string }

// NewSecrets takes a random seed if the one given is empty.
func NewSecrets(seed, service string) Secrets {
	return Secrets{seed: cmp.Or(seed, rand.Text()), service: service}
}

// Text returns the secret for a purpose, such as "share", and for the keys that tell one such thing from another. It does
// not depend on which other secrets have been asked for.
func (s Secrets) Text(purpose string, keys ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %#v", s.seed, s.service, purpose, keys))
	return base32.StdEncoding.EncodeToString(sum[:])[:secretLength]
}
