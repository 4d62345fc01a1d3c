package chat

import (
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

func newPageRoutes() *httpkit.Router[*call] {
	r := &httpkit.Router[*call]{}
	httpkit.AddSignInRoutes(r, "/login", "/logout")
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
			c.NormalizeNewlines()
			_, err := c.post(r, c.Text("text"))
			return httpkit.Redirect(r.href()), err
		})))
	}
	return r
}

func (r *room) href() string {
	prefixes := map[string]string{public: "/channel/", private: "/group/", direct: "/direct/"}
	return prefixes[r.kind] + httpkit.EscapePath(r.name)
}

func newPage(title string) *httpkit.Page {
	page := &httpkit.Page{Site: "Rocket.Chat", Title: title}
	page.Menu(httpkit.Link("Home", "/home"), httpkit.Link("Log out", "/logout"))
	return page
}

func (c *call) homePage() (any, error) {
	page := newPage("Home")
	channels := page.Table("Channels", "Channel", "Topic")
	for _, r := range c.rooms {
		if r.kind != direct {
			channels.Row(httpkit.Link(r.address(), r.href()), r.topic)
		}
	}
	people := page.Table("Direct messages", "Name", "Username")
	for _, u := range c.users[1:] {
		people.Row(httpkit.Link(u.name, "/direct/"+httpkit.EscapePath(u.username)), "@"+u.username)
	}
	page.Form("New channel", "/home", "Create channel", httpkit.Input("name", "Channel name", ""))
	return page, nil
}

func (c *call) roomPage(r *room) (any, error) {
	const maxShown = 200
	page := newPage(r.address())
	page.Text("", strings.TrimSpace(r.topic+"\nMembers: "+strings.Join(r.memberNames(), ", ")))
	table := page.Table("Messages", "From", "Time", "Message")
	for _, m := range httpkit.Window(r.messages, len(r.messages)-maxShown, maxShown) {
		table.Row(m.author.name, m.time.UTC().Format("2006-01-02T15:04"), m.text)
	}
	page.Form("", r.href(), "Send", httpkit.TextArea("text", "Message", ""))
	return page, nil
}
