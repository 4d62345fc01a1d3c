package httpkit

import (
	"cmp"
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
	// Verify returns the name of the user whose login is in the parameters, or "". By default only the agent's is accepted.
	Verify func(*Call) string

	site, cookie string
	secrets      Secrets

	mu       sync.Mutex
	sessions map[string]string // By user name.
}

// NewSignIn takes a kind of service. Each service needs its own cookie name, since cookies do not tell ports apart.
func NewSignIn(kind, site, path, cookie string, secrets Secrets) *SignIn {
	login, _ := seed.LoginFor(kind)
	s := &SignIn{Agent: login, Path: path, site: site, cookie: cookie, secrets: secrets, sessions: map[string]string{}}
	s.Verify = func(c *Call) string {
		user := cmp.Or(c.Text("username"), c.Text("user"), c.Text("email"))
		if user != login.User || c.Text("password") != login.Password {
			return ""
		}
		return user
	}
	return s
}

// A serviceCall is a service's own type for a call, which embeds a *Call and the service.
type serviceCall interface {
	Base() *Call
	SignIn() *SignIn
}

// Base lets generic code reach the Call inside a service's own type.
func (c *Call) Base() *Call { return c }

// AddSignInRoutes adds the sign-in page, the target of its form, and the link that signs a browser out.
func AddSignInRoutes[C serviceCall](r *Router[C], signInPath, signOutPath string) {
	r.Add("GET "+signInPath, func(c C) (any, error) { return c.SignIn().formPage(c.Base()), nil })
	r.Add("POST "+signInPath, func(c C) (any, error) { return c.SignIn().submit(c.Base()), nil })
	r.Add("GET "+signOutPath, func(c C) (any, error) {
		http.SetCookie(&c.Base().Response, &http.Cookie{Name: c.SignIn().cookie, Path: "/", MaxAge: -1})
		return Redirect(c.SignIn().Path), nil
	})
}

func (s *SignIn) formPage(c *Call) *Page {
	page := &Page{Site: s.site, Title: "Sign in"}
	page.Form("", s.Path, "Sign in",
		Input("username", "Username or email", ""),
		Field{Type: "password", Name: "password", Label: "Password"},
		Hidden("redirect", c.Text("redirect")))
	return page
}

func (s *SignIn) submit(c *Call) any {
	user := s.Verify(c)
	if user == "" {
		c.Response.WriteHeader(http.StatusUnauthorized)
		page := s.formPage(c)
		page.Text("", "Invalid login or password.")
		return page
	}
	http.SetCookie(&c.Response, s.Session(user))
	// Only a path on this site is followed. Browsers read a backslash as a slash, and drop tabs and line breaks.
	to := c.Text("redirect")
	if strings.HasPrefix(to, "/") && !strings.HasPrefix(to, "//") && !strings.ContainsAny(to, "\\\t\r\n") {
		return Redirect(to)
	}
	return Redirect("/")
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
		s.sessions[user] = s.secrets.Text("session", user)
	}
	return &http.Cookie{Name: s.cookie, Value: s.sessions[user], Path: "/", HttpOnly: true}
}

// SendPage sends the result of a page's handler. A 401 redirects to the sign-in page, which then leads back.
func (s *SignIn) SendPage(c *Call, value any, err error) {
	switch {
	case err == nil:
		c.Send(http.StatusOK, value)
	case StatusOf(err) == http.StatusUnauthorized && c.Method == http.MethodGet:
		c.Send(http.StatusFound, Redirect(s.Path+"?redirect="+url.QueryEscape(c.URL.RequestURI())))
	default:
		page := &Page{Site: s.site, Title: http.StatusText(StatusOf(err))}
		page.Menu(Link("Home", "/"))
		page.Text("", err.Error())
		c.Send(StatusOf(err), page)
	}
}
