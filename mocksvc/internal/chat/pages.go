package chat

import (
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

func newPageRoutes() *httpkit.Router[*call] {
	r := &httpkit.Router[*call]{}
	r.Add("GET /login", func(c *call) (any, error) { return c.signIn.Page(c.Call), nil })
	r.Add("POST /login", func(c *call) (any, error) { return c.signIn.Submit(c.Call, c.signIn.Verify(c.Call)), nil })
	r.Add("GET /logout", func(c *call) (any, error) { return c.signIn.Leave(c.Call), nil })
	for _, path := range []string{"/", "/home", "/directory/*tab"} {
		r.Add("GET "+path, signedIn((*call).homePage))
	}
	r.Add("POST /home", signedIn(func(c *call) (any, error) {
		_, err := createChannel(public, "channel")(c)
		return httpkit.Redirect("/home"), err
	}))
	for _, path := range []string{"/channel/:room", "/group/:room", "/direct/:user"} {
		r.Add("GET "+path, signedIn(inRoom((*call).roomPage)))
		r.Add("POST "+path, signedIn(inRoom(func(c *call, r *room) (any, error) {
			c.TrimReturns()
			_, err := c.post(r, c.Text("text"))
			return httpkit.Redirect(r.href()), err
		})))
	}
	return r
}

func (r *room) href() string {
	return map[string]string{public: "/channel/", private: "/group/", direct: "/direct/"}[r.kind] + httpkit.EscapePath(r.name)
}

func page(title string) *httpkit.Page {
	return (&httpkit.Page{Site: "Rocket.Chat", Title: title}).Menu(httpkit.Link("Home", "/home"), httpkit.Link("Log out", "/logout"))
}

func (c *call) homePage() (any, error) {
	channels := httpkit.Filter(c.rooms, func(r *room) bool { return r.kind != direct })
	return page("Home").
		Table("Channels", httpkit.Map(channels, func(r *room) []httpkit.Cell {
			return []httpkit.Cell{httpkit.Link(r.address(), r.href()), httpkit.Plain(r.topic)}
		}), "Channel", "Topic").
		Table("Direct messages", httpkit.Map(c.users[1:], func(u *user) []httpkit.Cell {
			return []httpkit.Cell{httpkit.Link(u.name, "/direct/"+httpkit.EscapePath(u.username)), httpkit.Plain("@" + u.username)}
		}), "Name", "Username").
		Form("New channel", "/home", "Create channel", httpkit.Input("name", "Channel name", "")), nil
}

func (c *call) roomPage(r *room) (any, error) {
	const shown = 200
	latest := httpkit.Window(r.messages, len(r.messages)-shown, shown)
	return page(r.address()).Text("", strings.TrimSpace(r.topic+"\nMembers: "+strings.Join(httpkit.Map(r.members, (*user).id), ", "))).
		Table("Messages", httpkit.Map(latest, func(m *message) []httpkit.Cell {
			return []httpkit.Cell{httpkit.Plain(m.author.name), httpkit.Plain(httpkit.Timestamp(m.time)[:16]), httpkit.Plain(m.text)}
		}), "From", "Time", "Message").
		Form("", r.href(), "Send", httpkit.Area("text", "Message", "")), nil
}
