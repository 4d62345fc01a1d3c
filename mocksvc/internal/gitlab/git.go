package gitlab

import (
	"errors"
	"net/http"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/repo"
)

func isGitPath(path string) bool {
	parts := strings.SplitN(strings.TrimLeft(path, "/"), "/", 3)
	return len(parts) == 3 && (parts[2] == "info/refs" || parts[2] == repo.UploadPack || parts[2] == repo.ReceivePack)
}

func newGitRoutes() *httpkit.Router[*call] {
	r := &httpkit.Router[*call]{}
	r.Add("GET /:namespace/:path/info/refs", func(c *call) (any, error) {
		service := c.URL.Query().Get("service")
		if err := c.authorizeGit(service); err != nil {
			return nil, err
		}
		return httpkit.Raw{Type: "application/x-" + service + "-advertisement", Data: c.project.repo.Advertise(service)}, nil
	})
	r.Add("POST /:namespace/:path/:service", func(c *call) (any, error) {
		service := c.PathValue("service")
		if err := c.authorizeGit(service); err != nil {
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
	handle, err := gitRoutes().Find(c.Call)
	if err != nil {
		c.sendGitError(err)
		return
	}
	value, err := handle(c)
	if err != nil {
		c.sendGitError(err)
		return
	}
	c.Send(http.StatusOK, value)
}

// sendGitError answers in plain text, which git shows to its user.
func (c *call) sendGitError(err error) {
	status := httpkit.StatusOf(err)
	if status == http.StatusUnauthorized {
		c.Response.Header().Set("WWW-Authenticate", `Basic realm="GitLab"`)
	}
	c.Send(status, httpkit.Raw{Type: "text/plain", Data: []byte(err.Error())})
}

// authorizeGit sets c.project, and requires the role that a fetch or a push needs.
func (c *call) authorizeGit(service string) error {
	need, ok := map[string]level{repo.UploadPack: guest, repo.ReceivePack: developer}[service]
	if !ok {
		return forbidden("only the smart HTTP protocol is offered")
	}
	if err := c.authenticate(); err != nil {
		return err
	}
	path := strings.TrimSuffix(c.PathValue("path"), ".git")
	name := c.PathValue("namespace") + "/" + path
	// A push to a free path in one's own namespace creates a private project.
	if need == developer && c.user != nil && c.user.username == c.PathValue("namespace") && c.projectNamed(name) == nil {
		if err := c.newProject("", clipName(path), repo.New("main", &c.quota)); err != nil {
			return err
		}
	}
	if err := c.selectProject(name, need); err != nil {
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
	rule := c.project.protectionOf(branch)
	switch {
	case !isBranch:
		return nil
	case u.New.IsZero() && branch == c.project.repo.Head:
		return errors.New("the default branch of a project cannot be deleted")
	case rule == nil:
		return nil
	case u.New.IsZero():
		return errors.New("you are not allowed to delete protected branches from this project")
	case !rule.allowForce && c.project.repo.Forced(u):
		return errors.New("you are not allowed to force push code to a protected branch on this project")
	}
	return c.checkPush(branch)
}
