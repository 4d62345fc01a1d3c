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
	route := func(pattern string, h handler) { r.Add(strings.Replace(pattern, " ", " /api/v1/", 1), signedIn(h)) }
	route("POST logout", func(*call) (any, error) {
		return object{"status": "success", "data": object{"message": "You've been logged out!"}}, nil
	})
	route("GET me", func(c *call) (any, error) { return c.users[0].view(), nil })
	route("GET users.list", func(c *call) (any, error) { return paged(c, "users", c.users, (*user).view) })
	route("GET users.info", (*call).getUser)
	for _, path := range []string{"rooms.get", "subscriptions.get"} { // The agent is in every room.
		route("GET "+path, func(c *call) (any, error) {
			return object{"update": httpkit.Map(c.rooms, (*room).view), "remove": []object{}}, nil
		})
	}
	route("POST rooms.delete", inRoom((*call).deleteChannel))
	route("POST channels.join", describe("channel"))
	route("GET rooms.info", describe("room"))

	for _, family := range []struct{ path, kind, key, otherList string }{
		{"channels", public, "channel", "list.joined"}, {"groups", private, "group", "listAll"},
		{"im", direct, "im", "list.everyone"}, {"dm", direct, "im", "list.everyone"},
	} {
		list := func(c *call) (any, error) {
			return paged(c, family.key+"s", httpkit.Filter(c.rooms, func(r *room) bool { return r.kind == family.kind }), (*room).view)
		}
		route("GET "+family.path+".list", list)
		route("GET "+family.path+"."+family.otherList, list)
		route("GET "+family.path+".history", inRoom((*call).history))
		route("GET "+family.path+".messages", inRoom((*call).history))
		route("GET "+family.path+".members", inRoom(func(c *call, r *room) (any, error) { return paged(c, "members", r.members, (*user).view) }))
		if family.kind == direct {
			route("POST "+family.path+".create", describe("room"))
			continue
		}
		route("GET "+family.path+".info", describe(family.key))
		route("POST "+family.path+".create", createChannel(family.kind, family.key))
		route("POST "+family.path+".delete", inRoom((*call).deleteChannel))
		route("POST "+family.path+".invite", changeMember(family.key, (*room).join))
		route("POST "+family.path+".kick", changeMember(family.key, func(r *room, u *user) { r.members = httpkit.Without(r.members, u) }))
		route("POST "+family.path+".setTopic", inRoom((*call).setTopic))
	}

	route("POST chat.postMessage", inRoom(func(c *call, r *room) (any, error) { return c.postView(r, c.Text("text")) }))
	route("POST chat.sendMessage", (*call).sendMessage)
	route("GET chat.getMessage", withMessage(func(_ *call, m *message) (any, error) { return object{"message": m.view()}, nil }))
	route("POST chat.update", withMessage((*call).updateMessage))
	route("POST chat.delete", withMessage((*call).deleteMessage))
	route("GET chat.search", inRoom((*call).history))
	return r
}

func (u *user) view() object {
	return object{
		"_id": u.id(), "username": u.username, "name": u.name, "status": "online", "active": true, "type": "user", "roles": []string{"user"},
		"emails": []object{{"address": u.username + "@" + seed.Host, "verified": true}},
	}
}

func (r *room) view() object {
	return object{
		"_id": r.id, "rid": r.id, "t": r.kind, "name": r.name, "topic": r.topic, "msgs": len(r.messages),
		"usersCount": len(r.members), "usernames": httpkit.Map(r.members, (*user).id),
	}
}

func (m *message) view() object {
	author := object{"_id": m.author.id(), "username": m.author.username, "name": m.author.name}
	when := httpkit.Timestamp(m.time)
	return object{"_id": m.id, "rid": m.room.id, "msg": m.text, "ts": when, "_updatedAt": when, "u": author}
}

func paged[T any](c *call, key string, list []T, view func(T) object) (any, error) {
	page := httpkit.Map(httpkit.Window(list, c.Int("offset"), min(cmp.Or(c.Int("count"), 50), 100)), view)
	return object{key: page, "count": len(page), "offset": c.Int("offset"), "total": len(list)}, nil
}

func (c *call) logIn() (any, error) {
	if c.signIn.Verify(c.Call) == "" {
		return nil, httpkit.Unauthorized()
	}
	me := c.users[0]
	return object{"status": "success", "data": object{"authToken": c.signIn.Agent.Token, "userId": me.id(), "me": me.view()}}, nil
}

func (c *call) getUser() (any, error) {
	u, err := c.findUser(cmp.Or(c.Text("userId"), c.Text("username")))
	if err != nil {
		return nil, err
	}
	return object{"user": u.view()}, nil
}

func inRoom(next func(*call, *room) (any, error)) handler {
	return func(c *call) (any, error) {
		key := cmp.Or(c.Var("room"), c.Text("roomId"), c.Text("roomName"), c.Text("channel"))
		name := cmp.Or(c.Var("user"), c.Text("username"), c.Text("usernames"))
		if key == "" && name != "" {
			key = "@" + strings.TrimPrefix(name, "@")
		}
		r, err := c.findRoom(key)
		if err != nil {
			return nil, err
		}
		return next(c, r)
	}
}

func describe(key string) handler {
	return inRoom(func(_ *call, r *room) (any, error) { return object{key: r.view()}, nil })
}

// instant gives the zero time for a parameter that is no time or date.
func (c *call) instant(key string) time.Time {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateOnly} {
		if t, err := time.Parse(layout, c.Text(key)); err == nil {
			return t
		}
	}
	return time.Time{}
}

func (c *call) history(r *room) (any, error) {
	oldest := c.instant("oldest")
	latest := c.instant("latest")
	newestFirst := httpkit.Filter(r.messages, func(m *message) bool {
		return httpkit.Mentions(c.Text("searchText"), m.text) && m.time.After(oldest) && (latest.IsZero() || m.time.Before(latest))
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
		if r, _ := c.findRoom("#" + name); r != nil {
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
	c.rooms = httpkit.Without(c.rooms, r)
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

func (c *call) postView(r *room, text string) (any, error) {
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
	return c.postView(r, given[0].Text("msg"))
}

func withMessage(next func(*call, *message) (any, error)) handler {
	return func(c *call) (any, error) {
		for _, r := range c.rooms {
			m := httpkit.First(r.messages, func(m *message) bool { return m.id == c.Text("msgId") })
			if m != nil {
				return next(c, m)
			}
		}
		return nil, httpkit.NotFound("Message")
	}
}

func (c *call) updateMessage(m *message) (any, error) {
	if err := checkText(c.Text("text")); err != nil {
		return nil, err
	}
	m.text = c.Text("text")
	c.sent = append(c.sent, sent{m.room.address(), m.text})
	return object{"message": m.view()}, nil
}

func (c *call) deleteMessage(m *message) (any, error) {
	m.room.messages = httpkit.Without(m.room.messages, m)
	return object{"_id": m.id}, nil
}
