// Package chat mocks Rocket.Chat: channels, private groups and direct messages, by REST and on plain web pages. chat.go
// has the data, serve.go handles a request, and api.go and pages.go list the routes.
package chat

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/shared/seed"
)

// Ask gets an NPC's reply to a message.
type Ask func(ctx context.Context, npc, message string) (string, error)

// Service is one attempt's chat. It has one account that can sign in.
type Service struct {
	ask Ask

	mu     sync.Mutex
	users  []*user // The first is the agent.
	rooms  []*room
	sent   []sentText
	lastID int
	quota  httpkit.Quota
	signIn *httpkit.SignIn
}

// A user is the agent, an NPC or a seeded colleague. The user name also serves as the id.
type user struct {
	username, name string
	npc            bool
}

// The kinds of room, by Rocket.Chat's letters.
const (
	public  = "c"
	private = "p"
	direct  = "d"
)

type room struct {
	id, kind, topic string
	name            string // For a direct room, the other user's user name.
	members         []*user
	messages        []*message
}

type message struct {
	id     string
	room   *room
	author *user
	text   string
	time   time.Time
}

// A sentText is a text that the agent posted. It is kept when the message is edited or deleted, since others may have
// read it.
type sentText struct{ to, text string }

func (r *room) address() string {
	if r.kind == direct {
		return "@" + r.name
	}
	return "#" + r.name
}

// New starts from the layers in order. A channel replaces an earlier layer's of the same name.
func New(layers []*seed.Chat, npcs []string, ask Ask, secrets httpkit.Secrets) *Service {
	s := &Service{ask: ask, signIn: httpkit.NewSignIn(seed.KindChat, "Rocket.Chat", "/login", "rc_token", secrets)}
	s.ensureUser(s.signIn.Agent.User)
	s.addRoom(public, "general")
	for _, layer := range layers {
		for _, from := range layer.Users {
			u := s.ensureUser(from.Username)
			u.name = cmp.Or(from.Name, u.name)
		}
	}
	for _, name := range npcs {
		u := s.ensureUser(name)
		u.name = name
		u.npc = ask != nil
	}
	for _, layer := range layers {
		for _, from := range layer.Channels {
			s.seedChannel(from)
		}
		for _, m := range layer.Direct {
			author := s.ensureUser(m.User)
			s.addMessage(s.directRoom(author), author, m.Text, httpkit.SeedTime(s.lastID))
		}
	}
	return s
}

func (s *Service) seedChannel(from seed.Channel) {
	s.rooms = slices.DeleteFunc(s.rooms, func(r *room) bool { return r.kind != direct && r.name == from.Name })
	r := s.addRoom(public, from.Name)
	r.topic = from.Topic
	if from.Private {
		r.kind = private
	}
	for _, name := range from.Members {
		r.join(s.ensureUser(name))
	}
	for _, m := range from.Messages {
		author := s.ensureUser(m.User)
		r.join(author)
		s.addMessage(r, author, m.Text, httpkit.SeedTime(s.lastID))
	}
}

func usernameOf(name string) string { return strings.ToLower(strings.Join(strings.Fields(name), ".")) }

func (s *Service) findUser(name string) (*user, error) {
	name = usernameOf(strings.TrimPrefix(name, "@"))
	return httpkit.Lookup("User", s.users, func(u *user) bool { return u.username == name || usernameOf(u.name) == name })
}

// ensureUser returns the user of that name or user name, who is created if need be.
func (s *Service) ensureUser(name string) *user {
	u, _ := s.findUser(name)
	if u == nil {
		u = &user{username: usernameOf(name), name: name}
		s.users = append(s.users, u)
	}
	return u
}

func (s *Service) newID(prefix string) string {
	s.lastID++
	return prefix + strconv.Itoa(s.lastID)
}

func (s *Service) addRoom(kind, name string) *room {
	r := &room{id: s.newID("room"), kind: kind, name: name, members: []*user{s.users[0]}}
	if kind != direct && name == "general" {
		r.id = "GENERAL"
	}
	s.rooms = append(s.rooms, r)
	return r
}

func (r *room) join(u *user) { r.members = httpkit.AppendUnique(r.members, u) }

func (r *room) leave(u *user) { r.members = httpkit.Remove(r.members, u) }

func (r *room) memberNames() []string {
	return httpkit.Map(r.members, func(u *user) string { return u.username })
}

// directRoom returns the agent's room with a user, and creates it if need be.
func (s *Service) directRoom(u *user) *room {
	r := httpkit.First(s.rooms, func(r *room) bool { return r.kind == direct && r.name == u.username })
	if r == nil {
		r = s.addRoom(direct, u.username)
		r.join(u)
	}
	return r
}

// findRoom takes an id, "#channel", "@user", or either name alone.
func (s *Service) findRoom(key string) (*room, error) {
	r := httpkit.First(s.rooms, func(r *room) bool {
		return r.id == key || (r.kind != direct && strings.EqualFold(r.name, strings.TrimPrefix(key, "#")))
	})
	if r != nil {
		return r, nil
	}
	u, _ := s.findUser(key)
	if u != nil {
		return s.directRoom(u), nil
	}
	return nil, httpkit.NotFound("Room")
}

func (s *Service) addMessage(r *room, author *user, text string, at time.Time) *message {
	// Each message is at least a millisecond later than the last, which is the precision that the API shows. A client that
	// asks for what came after its own message would otherwise miss an instant reply.
	at = at.Truncate(time.Millisecond)
	n := len(r.messages)
	if n > 0 && !at.After(r.messages[n-1].time) {
		at = r.messages[n-1].time.Add(time.Millisecond)
	}
	m := &message{id: s.newID("msg"), room: r, author: author, text: text, time: at}
	r.messages = append(r.messages, m)
	return m
}

// State is what checks see as state.chat. docs/reference/services.md describes it.
func (s *Service) State() any {
	s.mu.Lock()
	defer s.mu.Unlock()
	var budget httpkit.TextBudget
	sent := httpkit.Map(s.sent, func(m sentText) object { return object{"to": m.to, "text": budget.Excerpt(m.text)} })
	channels := object{}
	directs := object{}
	for _, r := range s.rooms {
		messages := httpkit.Map(r.messages, func(m *message) object {
			return object{"user": m.author.username, "text": budget.Excerpt(m.text)}
		})
		if r.kind == direct {
			directs[r.name] = messages
			continue
		}
		channels[r.name] = object{
			"private":  r.kind == private,
			"topic":    r.topic,
			"members":  r.memberNames(),
			"messages": messages,
		}
	}
	return object{"channels": channels, "direct": directs, "sent": sent}
}
