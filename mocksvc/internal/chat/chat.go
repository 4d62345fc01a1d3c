// Package chat mocks Rocket.Chat: channels, private groups and direct messages, by REST and on plain web pages.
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
	sent   []sent
	lastID int
	quota  httpkit.Quota
	signIn *httpkit.SignIn
}

// A user's id is the user name.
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
	// A direct room has the other user's name.
	id, kind, name, topic string
	members               []*user
	messages              []*message
}

type message struct {
	id     string
	room   *room
	author *user
	text   string
	time   time.Time
}

// sent is a text that the agent posted. It stays when the message is edited or deleted, since others may have read it.
type sent struct{ to, text string }

func (r *room) address() string {
	if r.kind == direct {
		return "@" + r.name
	}
	return "#" + r.name
}

// New starts from the layers in order. A channel replaces an earlier layer's of the same name.
func New(layers []*seed.Chat, npcs []string, ask Ask) *Service {
	s := &Service{ask: ask, signIn: httpkit.NewSignIn(seed.KindChat, "Rocket.Chat", "/login", "rc_token")}
	s.someone(s.signIn.Agent.User)
	s.addRoom(public, "general")
	for _, layer := range layers {
		for _, from := range layer.Users {
			u := s.someone(from.Username)
			u.name = cmp.Or(from.Name, u.name)
		}
	}
	for _, name := range npcs {
		u := s.someone(name)
		u.name = name
		u.npc = ask != nil
	}
	for _, layer := range layers {
		for _, from := range layer.Channels {
			s.seedChannel(from)
		}
		for _, m := range layer.Direct {
			author := s.someone(m.User)
			s.add(s.directRoom(author), author, m.Text, httpkit.SeedTime(s.lastID))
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
		r.join(s.someone(name))
	}
	for _, m := range from.Messages {
		r.join(s.someone(m.User))
		s.add(r, s.someone(m.User), m.Text, httpkit.SeedTime(s.lastID))
	}
}

func usernameOf(name string) string { return strings.ToLower(strings.Join(strings.Fields(name), ".")) }

func (s *Service) findUser(name string) (*user, error) {
	name = usernameOf(strings.TrimPrefix(name, "@"))
	return httpkit.Lookup("User", s.users, func(u *user) bool { return u.username == name || usernameOf(u.name) == name })
}

// someone returns the user of that name or user name, who is created if need be.
func (s *Service) someone(name string) *user {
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

func (r *room) join(u *user) {
	if !slices.Contains(r.members, u) {
		r.members = append(r.members, u)
	}
}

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
		return r.id == key || r.kind != direct && strings.EqualFold(r.name, strings.TrimPrefix(key, "#"))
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

func (s *Service) add(r *room, author *user, text string, at time.Time) *message {
	// Times are shown in milliseconds, and a client that asks for what came after its own message must get an instant reply.
	at = at.Truncate(time.Millisecond)
	n := len(r.messages)
	if n > 0 && !at.After(r.messages[n-1].time) {
		at = r.messages[n-1].time.Add(time.Millisecond)
	}
	m := &message{s.newID("msg"), r, author, text, at}
	r.messages = append(r.messages, m)
	return m
}

func (u *user) id() string { return u.username }

// State is what checks see as state.chat. docs/reference/services.md describes it.
func (s *Service) State() any {
	s.mu.Lock()
	defer s.mu.Unlock()
	var e httpkit.Excerpts
	sentState := httpkit.Map(s.sent, func(m sent) object { return object{"to": m.to, "text": e.Of(m.text)} })
	channels := object{}
	directs := object{}
	for _, r := range s.rooms {
		messages := httpkit.Map(r.messages, func(m *message) object { return object{"user": m.author.username, "text": e.Of(m.text)} })
		if r.kind == direct {
			directs[r.name] = messages
		} else {
			channels[r.name] = object{"private": r.kind == private, "topic": r.topic, "members": httpkit.Map(r.members, (*user).id), "messages": messages}
		}
	}
	return object{"channels": channels, "direct": directs, "sent": sentState}
}
