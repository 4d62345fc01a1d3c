package chat

import (
	"cmp"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

// A call is a request, and the message to an NPC that it made, if any.
type call struct {
	*httpkit.Call
	*Service
	toNPC *message
}

type (
	handler = httpkit.Handler[*call]
	object  = httpkit.Object
)

var (
	apiRoutes  = sync.OnceValue(newAPIRoutes)
	pageRoutes = sync.OnceValue(newPageRoutes)
)

func (s *Service) Serve(request *httpkit.Call) {
	c := &call{Call: request, Service: s}
	if !c.HasPathPrefix("api/") {
		value, err := c.run(pageRoutes())
		s.signIn.SendPage(request, value, err)
		return
	}
	value, err := c.run(apiRoutes())
	if err != nil {
		c.sendAPIError(err)
		return
	}
	value.(object)["success"] = true
	c.Send(http.StatusOK, value)
}

// sendAPIError answers as Rocket.Chat does, which uses 404 only for a route that it lacks.
func (c *call) sendAPIError(err error) {
	status := httpkit.StatusOf(err)
	body := object{"success": false, "error": err.Error()}
	switch {
	case status == http.StatusUnauthorized:
		body = object{"status": "error", "message": "You must be logged in to do this."}
	case status == http.StatusNotFound && !c.Unimplemented:
		status = http.StatusBadRequest
		body["error"] = strings.TrimPrefix(err.Error(), "404 ")
	}
	c.Send(status, body)
}

func (s *Service) SignIn() *httpkit.SignIn { return s.signIn }

// run handles the call. If that sends a message to an NPC, run waits until the reply is in the room, so that the agent
// finds it at its first look. The lock is not held while the NPC's model answers.
func (c *call) run(routes *httpkit.Router[*call]) (any, error) {
	handle, err := routes.Find(c.Call)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(c.ParseParams(), c.CheckLength(httpkit.MaxName, "name", "topic")); err != nil {
		return nil, err
	}
	var value any
	var npc *user
	var text string
	c.withLock(func() {
		value, err = c.quota.ReserveAndRun(c.Call, func() (any, error) { return handle(c) })
		if c.toNPC != nil {
			npc, _ = c.findUser(c.toNPC.room.name)
			text = c.toNPC.text
		}
	})
	if npc == nil {
		return value, err
	}
	reply, err := c.ask(c.Context(), npc.name, text)
	if err != nil {
		return nil, httpkit.Errorf(http.StatusBadGateway, "The message was sent, but %s could not answer: %v", npc.name, err)
	}
	c.withLock(func() { c.addMessage(c.toNPC.room, npc, reply, time.Now()) })
	return value, nil
}

func (s *Service) withLock(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func signedIn(next handler) handler {
	return func(c *call) (any, error) {
		if c.Header.Get("X-Auth-Token") != c.signIn.Agent.Token && c.signIn.User(c.Call) == "" {
			return nil, httpkit.Unauthorized()
		}
		return next(c)
	}
}

// maxMessage is well above Rocket.Chat's own default.
const maxMessage = 64 << 10

func checkText(text string) error {
	if strings.TrimSpace(text) == "" || len(text) > maxMessage {
		return httpkit.BadRequest("A message must have 1 to %d bytes", maxMessage)
	}
	return nil
}

func (c *call) post(r *room, text string) (*message, error) {
	if err := checkText(text); err != nil {
		return nil, err
	}
	m := c.addMessage(r, c.users[0], text, time.Now())
	c.sent = append(c.sent, sentText{to: r.address(), text: text})
	u, _ := c.findUser(r.name)
	if r.kind == direct && u != nil && u.npc && !c.Grading {
		c.toNPC = m
	}
	return m, nil
}
