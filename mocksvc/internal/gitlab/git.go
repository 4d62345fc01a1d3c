package gitlab

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/repo"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

func isGit(path string) bool {
	parts := strings.SplitN(path, "/", 3)
	return len(parts) == 3 && (parts[2] == "info/refs" || parts[2] == repo.UploadPack || parts[2] == repo.ReceivePack)
}

func newGitRoutes() *httpkit.Router[*call] {
	r := &httpkit.Router[*call]{}
	r.Add("GET /:namespace/:path/info/refs", func(c *call) (any, error) {
		service := c.URL.Query().Get("service")
		if err := c.enterRepository(service); err != nil {
			return nil, err
		}
		return httpkit.Raw{Type: "application/x-" + service + "-advertisement", Data: c.project.repo.Advertise(service)}, nil
	})
	r.Add("POST /:namespace/:path/:service", func(c *call) (any, error) {
		service := c.Var("service")
		if err := c.enterRepository(service); err != nil {
			return nil, err
		}
		exchange := c.project.repo.Fetch
		if service == repo.ReceivePack {
			exchange = c.push
		}
		reply, err := exchange(c.Data)
		return httpkit.Raw{Type: "application/x-" + service + "-result", Data: reply}, err
	})
	return r
}

func (c *call) serveGit() {
	var value any
	handle, err := gitRoutes().Find(c.Call)
	if err == nil {
		value, err = handle(c)
	}
	if err == nil {
		c.Send(http.StatusOK, value)
		return
	}
	if httpkit.StatusOf(err) == http.StatusUnauthorized {
		c.Response.Header().Set("WWW-Authenticate", `Basic realm="GitLab"`)
	}
	c.Send(httpkit.StatusOf(err), httpkit.Raw{Type: "text/plain", Data: []byte(err.Error())}) // Git shows plain text to its user.
}

func (c *call) enterRepository(service string) error {
	need, ok := map[string]level{repo.UploadPack: guest, repo.ReceivePack: developer}[service]
	if !ok {
		return forbidden("only the smart HTTP protocol is offered")
	}
	if err := c.authenticate(); err != nil {
		return err
	}
	path := strings.TrimSuffix(c.Var("path"), ".git")
	name := c.Var("namespace") + "/" + path
	// A push to a free path in one's own namespace creates a private project.
	if need == developer && c.user != nil && c.user.username == c.Var("namespace") && c.projectNamed(name) == nil {
		if err := c.newProject("", plain.Clip(path, httpkit.MaxName), repo.New("main", &c.quota)); err != nil {
			return err
		}
	}
	if err := c.enter(name, need); err != nil {
		return err
	}
	if need == developer && c.project.archived {
		return forbidden("You can't push code to an archived project")
	}
	return nil
}

func (c *call) push(request []byte) ([]byte, error) {
	wasEmpty := c.project.empty()
	reply, contents, err := c.project.repo.Push(request, c.allowUpdate)
	c.Decoded = contents
	if wasEmpty {
		c.adoptFirstBranch()
	}
	return reply, err
}

func (c *call) allowUpdate(u repo.Update) error {
	branch, isBranch := strings.CutPrefix(u.Ref, repo.Heads)
	if !isBranch {
		return nil
	}
	var refusal error
	rule := c.project.protectionOf(branch)
	switch {
	case u.New.IsZero() && branch == c.project.repo.Head:
		refusal = errors.New("the default branch of a project cannot be deleted")
	case rule == nil:
	case u.New.IsZero():
		refusal = errors.New("you are not allowed to delete protected branches from this project")
	case !rule.allowForce && c.project.repo.Forced(u):
		refusal = errors.New("you are not allowed to force push code to a protected branch on this project")
	}
	return cmp.Or(refusal, c.mayPush(branch))
}
