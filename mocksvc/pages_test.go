package mocksvc_test

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/net/html"
)

// A visitor follows links and submits forms by what a page shows.
type visitor struct {
	*fixture
	client *http.Client
	at     *url.URL
	source string
	page   *html.Node
}

func (f *fixture) visit(port int, path string) *visitor {
	v := &visitor{fixture: f, client: &http.Client{Jar: need(cookiejar.New(nil))(f.t)}, at: need(url.Parse(f.url(port)))(f.t)}
	return v.open(path)
}

func (v *visitor) load(href string, form url.Values) *visitor {
	v.t.Helper()
	request := need(http.NewRequest(http.MethodGet, need(v.at.Parse(href))(v.t).String(), strings.NewReader(form.Encode())))(v.t)
	if form != nil {
		request.Method = http.MethodPost
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	response, err := v.client.Do(request)
	succeed(v.t, err)
	defer response.Body.Close()
	v.at, v.source = response.Request.URL, string(need(io.ReadAll(response.Body))(v.t))
	if response.StatusCode != http.StatusOK {
		v.t.Fatalf("%s %s: %s\n%s", request.Method, href, response.Status, v.source[max(len(v.source)-300, 0):])
	}
	v.page = need(html.Parse(strings.NewReader(v.source)))(v.t)
	return v
}

func (v *visitor) open(href string) *visitor { return v.load(href, nil) }

func attribute(n *html.Node, key string) (value string, present bool) {
	for _, a := range n.Attr {
		if a.Key == key {
			return a.Val, true
		}
	}
	return "", false
}

func (v *visitor) find(tag, text string) *html.Node {
	v.t.Helper()
	for n := range v.page.Descendants() {
		if n.Type == html.ElementNode && n.Data == tag && n.FirstChild != nil && strings.HasSuffix(n.FirstChild.Data, text) {
			return n
		}
	}
	v.t.Fatalf("%s has no <%s> with %q", v.at, tag, text)
	return nil
}

func (v *visitor) click(link string) *visitor {
	v.t.Helper()
	href, _ := attribute(v.find("a", link), "href")
	return v.open(href)
}

// press submits a button's form, with its own values except for the given pairs.
func (v *visitor) press(button string, pairs ...string) *visitor {
	v.t.Helper()
	form, values, known := v.find("button", button).Parent, url.Values{}, map[string]bool{}
	for n := range form.Descendants() {
		name, _ := attribute(n, "name")
		value, _ := attribute(n, "value")
		kind, _ := attribute(n, "type")
		if n.Data == "textarea" && n.FirstChild != nil {
			value = strings.ReplaceAll(n.FirstChild.Data, "\n", "\r\n")
		}
		_, checked := attribute(n, "checked")
		if name != "" && (kind != "radio" || checked) {
			values.Set(name, value)
		}
		known[name] = true
	}
	for i := 0; i < len(pairs); i += 2 {
		if !known[pairs[i]] {
			v.t.Fatalf("the form of %q has no field %s", button, pairs[i])
		}
		values.Set(pairs[i], pairs[i+1])
	}
	action, _ := attribute(form, "action")
	return v.load(action, values)
}

func (v *visitor) signIn(user string) *visitor {
	return v.press("Sign in", "username", user, "password", "theagentcompany")
}

func (v *visitor) shows(text string) *visitor {
	v.t.Helper()
	if !strings.Contains(v.source, html.EscapeString(text)) {
		v.t.Errorf("%s does not show %q", v.at, text)
	}
	return v
}

func TestGitLabForms(t *testing.T) {
	t.Parallel()
	f := openCompany(t)
	f.visit(gitlabPort, "/root/openhands/-/issues/?state=all").shows("Benchmark runner").open("/root/doc/-/wikis").shows("root/janusgraph")
	v := f.visit(gitlabPort, "/projects/new").signIn("root").press("Create project", "name", "New App", "visibility", "public")
	v.click("New file").press("Commit changes", "file_path", "src/a b.py", "content", "one\r\ntwo\r\n")
	v.click("Branches").press("Create branch", "branch", "fix/it").click("fix/it").click("src/").click("a b.py").click("Edit").press("Commit changes", "content", "three")
	v.click("Merge requests").click("New merge request").press("Create merge request", "title", "Fix", "source_branch", "fix/it").shows("-two").press("Merge")
	v.click("Milestones").press("Create milestone", "title", "v1")
	v.click("Issues").click("New issue").press("Create issue", "title", "<script>x</script>", "assignee", "li_ming", "milestone", "v1").shows("<script>x</script>")
	v.press("Comment", "body", "Seen").press("Save changes", "labels", "bug").press("Close issue")
	v.click("Wiki").press("Create page", "title", "How to", "content", "a").click("How to").press("Save changes", "content", "b")
	v.click("Members").press("Invite", "username", "emily_zhou", "access_level", "30").press("Remove root")
	v.click("Protected branches").press("Save main", "push_access_level", "0")
	v.click("CI/CD variables").press("Add variable", "key", "K", "value", "v")
	v.click("Settings").press("Save changes", "visibility", "internal").click("Settings").press("Archive project")
	v.open("/root/raft/edit").press("Delete project", "confirm", "root/raft")
	f.holds(
		`[state.gitlab.projects["root/new-app"]].all(p, p.archived && p.visibility == "internal" && p.files["src/a b.py"] == "three" &&
			p.wiki == {"How to": "b"} && p.members == {"emily_zhou": "developer"} && p.protected.main.push == "none" && p.variables == {"K": "v"})`,
		`state.gitlab.projects["root/new-app"].issues.map(i, [i.state, i.assignee, i.milestone, i.labels, i.comments[0].text]) == [["closed", "li_ming", "v1", ["bug"], "Seen"]]`,
		`!("root/raft" in state.gitlab.projects)`,
	)
}

func TestOwnCloudPlaneAndChatForms(t *testing.T) {
	t.Parallel()
	f := openCompany(t)
	v := f.visit(owncloudPort, "/").signIn("theagentcompany").click("Documents/").press("Create folder", "name", "R&D").click("R&D/")
	v.press("Create file", "name", "a.md", "content", "one").click("a.md").press("Save", "content", "two").press("Create public link").press("Move", "to", "/Documents/b.md")
	v.click("Up").click("Food/").press("Delete Food")
	f.expect(302, owncloudPort, "POST /index.php/apps/files/upload?dir=/Documents",
		"--b\r\nContent-Disposition: form-data; name=file; filename=up.txt\r\n\r\nup\r\n\r\n--b--\r\n", "Content-Type", "multipart/form-data; boundary=b")

	v = f.visit(planePort, "/tac/projects/73cb74f7-a7ac-4292-a915-e2f59a09a703/issues/").signIn("agent@company.com").shows("Dark theme")
	v.click("Settings").press("Delete project").press("Create project", "name", "Web").click("Settings").press("Add emilyzhou")
	v.click("Issues").press("Create issue", "name", "Navigation", "assignees", "emilyzhou").click("Navigation").press("Update issue", "state", "Done")

	f.visit(chatPort, "/home").signIn("theagentcompany").click("Li Ming").press("Send", "text", "hello").shows("hello")
	f.holds(
		`state.owncloud.files["Documents/b.md"].text == "two" && state.owncloud.shares[0].path == "Documents/b.md" && !("Documents/Food" in state.owncloud.folders)`,
		`state.owncloud.files["Documents/up.txt"].text == "up\r\n"`,
		`!("OpenHands" in state.plane.projects) && state.plane.projects.Web.issues.map(i, [i.state, i.assignees]) == [["Done", ["emilyzhou"]]]`,
		`state.chat.sent == [{"to": "@li_ming", "text": "hello"}]`,
	)
}

func TestEveryLinkLeadsToAPage(t *testing.T) {
	t.Parallel()
	f := openCompany(t)
	// One project stands for all, and signing out would end the walk.
	skipped := regexp.MustCompile(`sign.out|logout|^data:|^/root/([^o]|open[^h]|openhands-)`)
	for port, user := range map[int]string{gitlabPort: "root", owncloudPort: "theagentcompany", planePort: "agent@company.com", chatPort: "theagentcompany"} {
		v, seen := f.visit(port, "/").signIn(user), map[string]bool{}
		for queue := []string{"/"}; len(queue) > 0; queue = queue[1:] {
			for n := range v.open(queue[0]).page.Descendants() {
				href, ok := attribute(n, "href")
				if ok && !seen[href] && !skipped.MatchString(href) {
					seen[href], queue = true, append(queue, href)
				}
			}
		}
		if len(seen) < 20 {
			t.Errorf("port %d has only %d links", port, len(seen))
		}
	}
	f.holds(`requests.all(r, !r.unimplemented)`)
}

func TestCookiesStartABrowserSignedIn(t *testing.T) {
	t.Parallel()
	f := openCompany(t)
	for _, cookie := range f.Cookies() {
		port := map[string]int{"8929": gitlabPort, "8092": owncloudPort, "8091": planePort, "3000": chatPort}[need(url.Parse(cookie.URL))(t).Port()]
		anonymous := []string{"Private-Token", "", "Authorization", "", "X-Api-Key", "", "X-Auth-Token", ""}
		f.expect(302, port, "GET /", "", append(anonymous, "Cookie", cookie.Name+"=guess")...)
		f.expect(200, port, "GET /", "", append(anonymous, "Cookie", cookie.Name+"="+cookie.Value)...)
	}
}
