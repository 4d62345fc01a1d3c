package mocksvc_test

import (
	"maps"
	"regexp"
	"testing"
	"time"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
)

// obtainSecrets makes the requests that give an agent something to use later, and checks that each such thing works.
func obtainSecrets(f *fixture) map[string]string {
	secrets := map[string]string{}
	for _, cookie := range f.Cookies() {
		secrets[cookie.Name] = cookie.Value
	}
	const json = "application/json"
	for _, name := range []string{"first", "second"} {
		token := f.expect(201, gitlabPort, "POST /api/v4/users/1/personal_access_tokens", `{"name": "t"}`, "Content-Type", json).Get("token").Str
		f.expect(200, gitlabPort, "GET /api/v4/user", "", "Private-Token", token)
		secrets[name+" token"] = token

		share := f.expect(200, owncloudPort, "POST /ocs/v1.php/apps/files_sharing/api/v1/shares?format=json&path=/Documents&shareType=3", "")
		secrets[name+" share"] = share.Get("ocs.data.token").Str
	}

	const file = " /remote.php/webdav/locked.txt"
	const lockInfo = `<lockinfo xmlns="DAV:"><lockscope><exclusive/></lockscope><locktype><write/></locktype></lockinfo>`
	lock := regexp.MustCompile(`opaquelocktoken:\w+`).FindString(f.expect(201, owncloudPort, "LOCK"+file, lockInfo).Str)
	f.expect(423, owncloudPort, "PUT"+file, "text")
	f.expect(412, owncloudPort, "PUT"+file, "text", "If", "(<opaquelocktoken:other>)")
	f.expect(201, owncloudPort, "PUT"+file, "text", "If", "(<"+lock+">)")
	f.expect(200, owncloudPort, "LOCK"+file, "", "If", "(<"+lock+">)")
	f.expect(204, owncloudPort, "UNLOCK"+file, "", "Lock-Token", "<"+lock+">")
	f.expect(201, owncloudPort, "PUT"+file, "text")
	secrets["lock"] = lock
	return secrets
}

func TestSecretsFollowFromTheSeed(t *testing.T) {
	secretsFor := func(seed string) map[string]string {
		return obtainSecrets(open(t, mocksvc.Config{Services: wholeCompany(), Seed: seed}))
	}
	first := secretsFor("one")
	again := secretsFor("one")
	if !maps.Equal(first, again) {
		t.Errorf("one seed gave %v, and then %v", first, again)
	}
	seen := map[string]bool{"": true}
	for _, secrets := range []map[string]string{first, secretsFor("two"), secretsFor(""), secretsFor("")} {
		for name, value := range secrets {
			if seen[value] {
				t.Errorf("the %s is %q, which is empty or was seen before", name, value)
			}
			seen[value] = true
		}
	}
}

func TestCommitsAreDatedFromTheStartOfTheAttempt(t *testing.T) {
	began := time.Date(2026, time.March, 2, 10, 0, 0, 0, time.UTC)
	commitTwice := func() (id, date string) {
		f := open(t, mocksvc.Config{Services: wholeCompany(), Began: began})
		f.expect(201, gitlabPort, "POST /api/v4/projects?name=fresh", "")
		const project = "/api/v4/projects/root%2Ffresh/repository/"
		for _, name := range []string{"a", "b"} {
			f.expect(201, gitlabPort, "POST "+project+"files/"+name+"?branch=main&content=text&commit_message=Add", "")
		}
		commit := f.expect(200, gitlabPort, "GET "+project+"commits/main", "")
		return commit.Get("id").Str, commit.Get("committed_date").Str
	}
	id, date := commitTwice()
	again, _ := commitTwice()
	if id == "" || id != again || date != "2026-03-02T10:00:02.000Z" {
		t.Errorf("got the commit %s of %s, and then %s", id, date, again)
	}
}
