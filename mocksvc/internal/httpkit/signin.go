package httpkit

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/gauntlet-grid/gauntlet/shared/seed"
)

// SignIn is a service's sign-in page and its sessions. It is safe for concurrent use.
type SignIn struct {
	// Agent is the agent's login.
	Agent seed.Login
	// Path is where the page is, and where its form posts "username" and "password".
	Path string

	site, cookie string

	mu       sync.Mutex
	sessions map[string]string // By user name.
}

// NewSignIn takes a kind of service. The cookie's name must differ between services, since cookies do not tell ports apart.
func NewSignIn(kind, site, path, cookie string) *SignIn {
	login, _ := seed.LoginFor(kind)
	return &SignIn{Agent: login, Path: path, site: site, cookie: cookie, sessions: map[string]string{}}
}

// User returns the name of whoever is signed in, or "".
func (s *SignIn) User(c *Call) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cookie, err := c.Cookie(s.cookie); err == nil {
		for user, session := range s.sessions {
			if session == cookie.Value {
				return user
			}
		}
	}
	return ""
}

// Session returns the cookie that stands for a user.
func (s *SignIn) Session(user string) *http.Cookie {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sessions[user] == "" {
		s.sessions[user] = rand.Text()
	}
	return &http.Cookie{Name: s.cookie, Value: s.sessions[user], Path: "/", HttpOnly: true}
}

// Page shows the form.
func (s *SignIn) Page(c *Call) *Page {
	return (&Page{Site: s.site, Title: "Sign in"}).Form("", s.Path, "Sign in", Input("username", "Username or email", ""),
		Field{Type: "password", Name: "password", Label: "Password"}, Hidden("redirect", c.Text("redirect")))
}

// Verify returns the agent's user name if the parameters hold its login, and otherwise "".
func (s *SignIn) Verify(c *Call) string {
	if cmp.Or(c.Text("username"), c.Text("user"), c.Text("email")) != s.Agent.User || c.Text("password") != s.Agent.Password {
		return ""
	}
	return s.Agent.User
}

// Submit answers the form. The user is the one whose password it gave, or "".
func (s *SignIn) Submit(c *Call, user string) any {
	if user == "" {
		c.Response.WriteHeader(http.StatusUnauthorized)
		return s.Page(c).Text("", "Invalid login or password.")
	}
	http.SetCookie(&c.Response, s.Session(user))
	to := c.Text("redirect")
	if strings.HasPrefix(to, "/") && !strings.HasPrefix(to, "//") && !strings.ContainsAny(to, "\\\t\r\n") {
		return Redirect(to)
	}
	return Redirect("/")
}

// Leave signs the browser out.
func (s *SignIn) Leave(c *Call) any {
	http.SetCookie(&c.Response, &http.Cookie{Name: s.cookie, Path: "/", MaxAge: -1})
	return Redirect(s.Path)
}

// Answer sends the result of a page's handler. A 401 leads to the sign-in page, and from there back.
func (s *SignIn) Answer(c *Call, value any, err error) {
	switch {
	case err == nil:
		c.Send(http.StatusOK, value)
	case StatusOf(err) == http.StatusUnauthorized && c.Method == http.MethodGet:
		c.Send(0, Redirect(s.Path+"?redirect="+url.QueryEscape(c.URL.RequestURI())))
	default:
		page := &Page{Site: s.site, Title: http.StatusText(StatusOf(err))}
		c.Send(StatusOf(err), page.Menu(Link("Home", "/")).Text("", err.Error()))
	}
}

// Unauthorized is the error for a missing or wrong login.
func Unauthorized() error { return Errorf(http.StatusUnauthorized, "401 Unauthorized") }
