package keyring

import (
	"strings"
	"testing"
)

func TestKeysGoOnlyWhereTheyArePaired(t *testing.T) {
	t.Setenv("ANTHROPIC_API_KEY", "vendor-key\r\n")
	t.Setenv("OPENAI_API_KEY", "proxy-key")
	t.Setenv("UNRELATED", "secret")
	k, err := New([]string{"OPENAI_API_KEY=HTTP://Proxy.example:8000/v1"})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ env, url, want string }{
		{"ANTHROPIC_API_KEY", vendors[0].origin + "/v1", "vendor-key"},
		{"ANTHROPIC_API_KEY", "http://proxy.example:8000/v1", ""},
		{"OPENAI_API_KEY", "http://proxy.example:8000/v1", "proxy-key"},
		{"OPENAI_API_KEY", vendors[5].origin + "/v1", ""},
		{"UNRELATED", "http://proxy.example:8000/v1", ""},
	} {
		key, err := k.Key(c.env, c.url)
		if key != c.want || (err == nil) != (c.want != "") {
			t.Errorf("Key(%s, %s) = %q, %v", c.env, c.url, key, err)
		}
	}
}

func TestABadPairIsRefusedWithoutQuotingAKey(t *testing.T) {
	t.Setenv("SET", "x")
	for _, pair := range []string{"sk-fake", "SET=sk-fake", "*=*", "NOT_SET_ANYWHERE=https://models.example"} {
		_, err := New([]string{pair})
		if err == nil || strings.Contains(err.Error(), "sk-fake") {
			t.Errorf("New(%s): %v", pair, err)
		}
	}
}
