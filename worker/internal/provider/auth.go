package provider

import (
	"context"
	"net/http"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// These are the values of a model's auth setting. A request uses only one, since some servers refuse a key in two headers.
const (
	authBearer  = "bearer"
	authXAPIKey = "x-api-key"
	authAPIKey  = "api-key"
)

// authHeadersToTry lists the headers in which to send the key to one URL, starting with the dialect's usual one.
func (c *Client) authHeadersToTry(m *pb.Model, baseURL string) []string {
	if m.GetAuth() != "" || m.GetApiKeyEnv() == "" {
		return []string{m.GetAuth()}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.authHeaders[route{m.GetApi(), baseURL}]
	if known != "" {
		return []string{known}
	}
	if m.GetApi() == pb.Api_API_ANTHROPIC {
		return []string{authXAPIKey, authBearer}
	}
	return []string{authBearer, authAPIKey}
}

// postWithKey sends the key in each possible header until one is not refused. It remembers a header that got a reply.
func (c *Client) postWithKey(ctx context.Context, p *payload, baseURL string) result {
	var refused result
	for _, auth := range c.authHeadersToTry(p.model, baseURL) {
		res := c.post(ctx, p, baseURL, auth)
		if res.fault == nil {
			c.mu.Lock()
			c.authHeaders[route{p.model.GetApi(), baseURL}] = auth
			c.mu.Unlock()
			return res
		}
		if !res.fault.mayNeedOtherHeader() {
			return res
		}
		// The first refusal says the most, since it answers the usual header.
		if refused.fault == nil {
			refused = res
		}
	}
	return refused
}

func (f *fault) mayNeedOtherHeader() bool {
	return f.fromProvider && (f.kind == badKey || f.kind == rejected && f.status == http.StatusForbidden)
}
