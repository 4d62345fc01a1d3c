package chat

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
	"github.com/gauntlet-grid/gauntlet/shared/seed"
)

var channelName = regexp.MustCompile(`^[\w.-]+$`)

func newAPIRoutes() *httpkit.Router[*call] {
	r := &httpkit.Router[*call]{}
	r.Add("GET /api/info", func(*call) (any, error) { return object{"version": "5.3"}, nil })
	r.Add("POST /api/v1/login", (*call).logIn)
	route := func(pattern string, h handler) { r.Add(httpkit.Prefixed("/api/v1/", pattern), signedIn(h)) }
	route("POST logout", func(*call) (any, error) {
		return object{"status": "success", "data": object{"message": "You've been logged out!"}}, nil
	})
	route("GET me", func(c *call) (any, error) { return c.users[0].view(), nil })
	route("GET users.list", func(c *call) (any, error) { return paged(c, "users", c.users, (*user).view) })
	route("GET users.info", (*call).getUser)
	route("GET rooms.get", (*call).listAllRooms)
	route("GET subscriptions.get", (*call).listAllRooms) // The agent is in every room.
	route("GET rooms.info", getRoom("room"))
	route("POST rooms.delete", inRoom((*call).deleteChannel))
	route("POST channels.join", getRoom("channel"))

	// Each kind of room has a family of much the same routes. The key is what a reply calls such a room.
	for _, family := range []struct{ path, kind, key, listAlias string }{
		{"channels", public, "channel", "list.joined"},
		{"groups", private, "group", "listAll"},
		{"im", direct, "im", "list.everyone"},
		{"dm", direct, "im", "list.everyone"},
	} {
		get := "GET " + family.path + "."
		post := "POST " + family.path + "."
		list := func(c *call) (any, error) {
			rooms := httpkit.Filter(c.rooms, func(r *room) bool { return r.kind == family.kind })
			return paged(c, family.key+"s", rooms, (*room).view)
		}
		route(get+"list", list)
		route(get+family.listAlias, list)
		route(get+"history", inRoom((*call).history))
		route(get+"messages", inRoom((*call).history))
		route(get+"members", inRoom((*call).listMembers))
		if family.kind == direct {
			route(post+"create", getRoom("room"))
			continue
		}
		route(get+"info", getRoom(family.key))
		route(post+"create", createChannel(family.kind, family.key))
		route(post+"delete", inRoom((*call).deleteChannel))
		route(post+"invite", changeMember(family.key, (*room).join))
		route(post+"kick", changeMember(family.key, (*room).leave))
		route(post+"setTopic", inRoom((*call).setTopic))
	}

	route("POST chat.postMessage", inRoom(func(c *call, r *room) (any, error) { return c.postMessage(r, c.Text("text")) }))
	route("POST chat.sendMessage", (*call).sendMessage)
	route("GET chat.getMessage", withMessage(func(_ *call, m *message) (any, error) { return object{"message": m.view()}, nil }))
	route("POST chat.update", withMessage((*call).updateMessage))
	route("POST chat.delete", withMessage((*call).deleteMessage))
	route("GET chat.search", inRoom((*call).history))
	return r
}

func (u *user) view() object {
	return object{
		"_id":      u.username,
		"username": u.username,
		"name":     u.name,
		"status":   "online",
		"active":   true,
		"type":     "user",
		"roles":    []string{"user"},
		"emails":   []object{{"address": u.username + "@" + seed.Host, "verified": true}},
	}
}

func (r *room) view() object {
	return object{
		"_id":        r.id,
		"rid":        r.id,
		"t":          r.kind,
		"name":       r.name,
		"topic":      r.topic,
		"msgs":       len(r.messages),
		"usersCount": len(r.members),
		"usernames":  r.memberNames(),
	}
}

func (m *message) view() object {
	author := object{"_id": m.author.username, "username": m.author.username, "name": m.author.name}
	when := httpkit.Timestamp(m.time)
	return object{"_id": m.id, "rid": m.room.id, "msg": m.text, "ts": when, "_updatedAt": when, "u": author}
}

// paged returns the part of a list that the request asks for, under key.
func paged[T any](c *call, key string, list []T, view func(T) object) (any, error) {
	const (
		defaultCount = 50
		maxCount     = 100
	)
	offset := c.Int("offset")
	count := min(cmp.Or(c.Int("count"), defaultCount), maxCount)
	page := httpkit.Map(httpkit.Window(list, offset, count), view)
	return object{key: page, "count": len(page), "offset": offset, "total": len(list)}, nil
}

func (c *call) logIn() (any, error) {
	if c.signIn.Verify(c.Call) == "" {
		return nil, httpkit.Unauthorized()
	}
	me := c.users[0]
	data := object{"authToken": c.signIn.Agent.Token, "userId": me.username, "me": me.view()}
	return object{"status": "success", "data": data}, nil
}

func (c *call) getUser() (any, error) {
	u, err := c.findUser(cmp.Or(c.Text("userId"), c.Text("username")))
	if err != nil {
		return nil, err
	}
	return object{"user": u.view()}, nil
}

// inRoom finds the room that the request names. Naming only a user means the direct room with that user.
var inRoom = httpkit.With(func(c *call) (*room, error) {
	key := cmp.Or(c.PathValue("room"), c.Text("roomId"), c.Text("roomName"), c.Text("channel"))
	name := cmp.Or(c.PathValue("user"), c.Text("username"), c.Text("usernames"))
	if key == "" && name != "" {
		key = "@" + strings.TrimPrefix(name, "@")
	}
	return c.findRoom(key)
})

func (c *call) listAllRooms() (any, error) {
	return object{"update": httpkit.Map(c.rooms, (*room).view), "remove": []object{}}, nil
}

func (c *call) listMembers(r *room) (any, error) {
	return paged(c, "members", r.members, (*user).view)
}

func getRoom(key string) handler {
	return inRoom(func(_ *call, r *room) (any, error) { return object{key: r.view()}, nil })
}

// timeParam returns the zero time for a parameter that is not a time or a date.
func (c *call) timeParam(key string) time.Time {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateOnly} {
		if t, err := time.Parse(layout, c.Text(key)); err == nil {
			return t
		}
	}
	return time.Time{}
}

func (c *call) history(r *room) (any, error) {
	oldest := c.timeParam("oldest")
	latest := c.timeParam("latest")
	newestFirst := httpkit.Filter(r.messages, func(m *message) bool {
		inRange := m.time.After(oldest) && (latest.IsZero() || m.time.Before(latest))
		return inRange && httpkit.MatchesSearch(c.Text("searchText"), m.text)
	})
	slices.Reverse(newestFirst)
	return paged(c, "messages", newestFirst, (*message).view)
}

func createChannel(kind, key string) handler {
	return func(c *call) (any, error) {
		name := c.Text("name")
		if !channelName.MatchString(name) {
			return nil, httpkit.BadRequest("%q is not a valid room name", name)
		}
		existing, _ := c.findRoom("#" + name)
		if existing != nil {
			return nil, httpkit.BadRequest("A channel with name %q exists", name)
		}
		r := c.addRoom(kind, name)
		for _, member := range c.List("members") {
			u, _ := c.findUser(member)
			if u != nil {
				r.join(u)
			}
		}
		return object{key: r.view()}, nil
	}
}

func (c *call) deleteChannel(r *room) (any, error) {
	c.rooms = httpkit.Remove(c.rooms, r)
	return object{}, nil
}

func changeMember(key string, change func(*room, *user)) handler {
	return inRoom(func(c *call, r *room) (any, error) {
		var users []*user
		for _, name := range slices.Concat(c.List("userId"), c.List("userIds"), c.List("username"), c.List("usernames")) {
			u, err := c.findUser(name)
			if err != nil {
				return nil, err
			}
			users = append(users, u)
		}
		if users == nil {
			return nil, httpkit.BadRequest("userId is missing")
		}
		for _, u := range users {
			change(r, u)
		}
		return object{key: r.view()}, nil
	})
}

func (c *call) setTopic(r *room) (any, error) {
	r.topic = c.Text("topic")
	return object{"topic": r.topic}, nil
}

func (c *call) postMessage(r *room, text string) (any, error) {
	m, err := c.post(r, text)
	if err != nil {
		return nil, err
	}
	return object{"ts": m.time.UnixMilli(), "channel": r.address(), "message": m.view()}, nil
}

func (c *call) sendMessage() (any, error) {
	given := c.Objects("message")
	if len(given) != 1 {
		return nil, httpkit.BadRequest("message is missing")
	}
	r, err := c.findRoom(given[0].Text("rid"))
	if err != nil {
		return nil, err
	}
	return c.postMessage(r, given[0].Text("msg"))
}

var withMessage = httpkit.With(func(c *call) (*message, error) {
	for _, r := range c.rooms {
		m := httpkit.First(r.messages, func(m *message) bool { return m.id == c.Text("msgId") })
		if m != nil {
			return m, nil
		}
	}
	return nil, httpkit.NotFound("Message")
})

func (c *call) updateMessage(m *message) (any, error) {
	if err := checkText(c.Text("text")); err != nil {
		return nil, err
	}
	m.text = c.Text("text")
	c.sent = append(c.sent, sentText{to: m.room.address(), text: m.text})
	return object{"message": m.view()}, nil
}

func (c *call) deleteMessage(m *message) (any, error) {
	m.room.messages = httpkit.Remove(m.room.messages, m)
	return object{"_id": m.id}, nil
}
