package provider

import (
	"context"
	"net/http"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// The values of a model's auth setting. Some servers refuse a request that has the key in two headers.
const (
	authBearer  = "bearer"
	authXAPIKey = "x-api-key"
	authAPIKey  = "api-key"
)

func setKey(header http.Header, auth, key string) {
	if auth == authBearer {
		header.Set("Authorization", "Bearer "+key)
		return
	}
	header.Set(auth, key)
}

// authChoices lists the headers to try at one URL, starting with the dialect's own.
func (c *Client) authChoices(m *pb.Model, base string) []string {
	if m.GetAuth() != "" || m.GetApiKeyEnv() == "" {
		return []string{m.GetAuth()}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.auth[route{m.GetApi(), base}]
	if known != "" {
		return []string{known}
	}
	if m.GetApi() == pb.Api_API_ANTHROPIC {
		return []string{authXAPIKey, authBearer}
	}
	return []string{authBearer, authAPIKey}
}

// exchangeWithKey sends the key in each possible header until one is not refused, and keeps to one that got a reply.
func (c *Client) exchangeWithKey(ctx context.Context, p *post, base string) outcome {
	var refused outcome
	for _, auth := range c.authChoices(p.model, base) {
		out := c.exchange(ctx, p, base, auth)
		if out.fault == nil {
			c.mu.Lock()
			c.auth[route{p.model.GetApi(), base}] = auth
			c.mu.Unlock()
			return out
		}
		if !out.fault.mayBeAuth() {
			return out
		}
		// The first refusal says the most, since it answers the usual header.
		if refused.fault == nil {
			refused = out
		}
	}
	return refused
}

// mayBeAuth reports whether the server may have looked for the key in another header.
func (f *fault) mayBeAuth() bool {
	return f.sent && (f.kind == badKey || f.kind == rejected && f.status == http.StatusForbidden)
}
