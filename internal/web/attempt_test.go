package web

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestABlindReviewGetsNoVerdictAndNoRule(t *testing.T) {
	server := &Server{}
	for name, handler := range map[string]jsonHandler{"attempt": server.attempt, "check": server.explainCheck} {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/?agent=a&task=t&repeat=0&check=harm&blind=1", nil))
		if reply.Code != http.StatusForbidden {
			t.Errorf("%s: got %d %s", name, reply.Code, reply.Body)
		}
	}
}
