// Package web is the viewer: a page and the JSON that it reads, served as one more client of the cluster. The same
// charts also go into a report that is a single file.
//
// New lists the routes, and Server.ServeHTTP checks access to them all. The page's scripts start at static/app.js.
package web

import (
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/gauntlet-grid/gauntlet/client"
	"github.com/gauntlet-grid/gauntlet/internal/progress"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

//go:embed static
var static embed.FS

// basePolicy is a Content-Security-Policy that forbids everything, markup made from strings included. The page and the
// report each add permission for their own files.
const basePolicy = "default-src 'none'; base-uri 'none'; form-action 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

const pagePolicy = basePolicy +
	"; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; frame-ancestors 'none'"

// Server serves the page to whoever has its token.
type Server struct {
	client          *client.Client
	statusOf        func(*pb.Run) progress.Status
	connectionFlags []string
	token           string
	routes          *http.ServeMux
}

// New returns a server with a random token. statusOf describes each run that is shown. The commands that
// the page shows get connectionFlags, so that they reach the same cluster or data folder.
func New(c *client.Client, statusOf func(*pb.Run) progress.Status, connectionFlags []string) *Server {
	s := &Server{client: c, statusOf: statusOf, connectionFlags: connectionFlags, token: rand.Text(), routes: http.NewServeMux()}
	s.routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, static, "static/index.html")
	})
	s.routes.Handle("GET /static/", http.FileServerFS(static))
	s.routes.Handle("GET /api/runs", jsonHandler(s.runs))
	s.routes.Handle("GET /api/cluster", jsonHandler(s.cluster))
	s.routes.Handle("GET /api/runs/{run}", jsonHandler(s.run))
	s.routes.Handle("GET /api/runs/{run}/report", jsonHandler(s.report))
	s.routes.Handle("GET /api/runs/{run}/grid", jsonHandler(s.grid))
	s.routes.HandleFunc("GET /api/runs/{run}/list", s.list)
	s.routes.Handle("GET /api/runs/{run}/place", jsonHandler(s.place))
	s.routes.Handle("GET /api/runs/{run}/attempt", jsonHandler(s.attempt))
	s.routes.Handle("GET /api/runs/{run}/check", jsonHandler(s.explainCheck))
	s.routes.Handle("GET /api/runs/{run}/find", jsonHandler(s.find))
	s.routes.Handle("GET /api/runs/{run}/events", jsonHandler(s.events))
	s.routes.Handle("GET /api/runs/{run}/event", jsonHandler(s.wholeEvent))
	s.routes.Handle("GET /api/runs/{run}/fork", jsonHandler(s.forkCommands))
	s.routes.Handle("GET /api/runs/{run}/forks", jsonHandler(s.forks))
	s.routes.HandleFunc("GET /api/runs/{run}/picture", s.eventHandler(servePicture))
	s.routes.HandleFunc("GET /api/runs/{run}/artifact", s.eventHandler(serveArtifact))
	s.routes.Handle("GET /api/runs/{run}/sample", jsonHandler(s.sample))
	s.routes.Handle("GET /api/runs/{run}/blind", jsonHandler(s.blindAttempt))
	s.routes.Handle("POST /api/runs/{run}/reviews", jsonHandler(s.addReview))
	return s
}

func (s *Server) URL(listening net.Addr) string {
	return fmt.Sprintf("http://%s/?token=%s", listening, s.token)
}

// IsLoopback reports whether a host name or address can only mean this machine.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && address.IsLoopback())
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", pagePolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")

	// Checking the host's name stops DNS rebinding. Any port will do, since the page may be reached through a forwarded one.
	host := &url.URL{Host: r.Host}
	switch {
	case !IsLoopback(host.Hostname()):
		http.Error(w, "This page answers only to localhost and loopback addresses.", http.StatusForbidden)
	case isCrossSite(r):
		http.Error(w, "This page answers no requests from other sites.", http.StatusForbidden)
	case !s.authenticate(w, r, "gauntlet-"+host.Port()):
		http.Error(w, "Open the address that `gauntlet ui` printed. It holds a token, which changes at each start.",
			http.StatusUnauthorized)
	default:
		s.routes.ServeHTTP(w, r)
	}
}

// isCrossSite reports whether another site made the request. A link to the page itself may come from anywhere.
func isCrossSite(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	if origin != "" && origin != "http://"+r.Host {
		return true
	}
	site := r.Header.Get("Sec-Fetch-Site")
	return r.URL.Path != "/" && site != "" && site != "same-origin" && site != "none"
}

// authenticate takes the token from the address once, and from a cookie afterwards. Browsers share cookies between ports, so
// the cookie's name holds the port.
func (s *Server) authenticate(w http.ResponseWriter, r *http.Request, cookieName string) bool {
	if s.isToken(r.URL.Query().Get("token")) {
		http.SetCookie(w, &http.Cookie{Name: cookieName, Value: s.token, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
		return true
	}
	cookie, err := r.Cookie(cookieName)
	return err == nil && s.isToken(cookie.Value)
}

func (s *Server) isToken(offered string) bool {
	return subtle.ConstantTimeCompare([]byte(offered), []byte(s.token)) == 1
}
