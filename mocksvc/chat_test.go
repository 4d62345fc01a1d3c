package mocksvc_test

import (
	"context"
	"errors"
	"testing"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/seed"
)

func TestChatChannels(t *testing.T) {
	t.Parallel()
	f := openCompany(t)
	f.expect(401, chatPort, "POST /api/v1/login", `{"user": "theagentcompany", "password": "wrong"}`)
	f.expect(401, chatPort, "GET /api/v1/channels.list", "", "X-Auth-Token", "")
	token := f.expect(200, chatPort, "POST /api/v1/login", `{"user": "theagentcompany", "password": "theagentcompany"}`).Get("data.authToken").Str
	room := f.expect(200, chatPort, "POST /api/v1/groups.create", `{"name": "leads", "members": ["li_ming"]}`, "X-Auth-Token", token).Get("group._id").Str
	f.expect(200, chatPort, "POST /api/v1/groups.invite", `{"roomId": "`+room+`", "userId": "david_wong"}`)
	oops := f.expect(200, chatPort, "POST /api/v1/chat.sendMessage", `{"message": {"rid": "`+room+`", "msg": "oops"}}`).Get("message._id").Str
	f.expect(200, chatPort, "POST /api/v1/chat.delete", `{"roomId": "`+room+`", "msgId": "`+oops+`"}`)
	f.expect(200, chatPort, "POST /api/v1/chat.postMessage", `{"channel": "#general", "text": "hello"}`)
	history := f.expect(200, chatPort, "GET /api/v1/channels.history?roomId=GENERAL&count=2", "")
	if history.Get("messages.#.u.username").Raw != `["theagentcompany","david_wong"]` {
		t.Errorf("the history is %s", history)
	}
	f.holds(
		`state.chat.channels.leads == {"private": true, "topic": "", "members": ["theagentcompany", "li_ming", "david_wong"], "messages": []}`,
		`state.chat.sent == [{"to": "#leads", "text": "oops"}, {"to": "#general", "text": "hello"}]`,
	)
}

func TestChatAnswersInRocketChatsForms(t *testing.T) {
	t.Parallel()
	f := openCompany(t)
	const history = "GET /api/v1/channels.history?roomName=general"
	f.exchanges(chatPort, []exchange{
		{"POST /api/v1/login", `{"user": "nobody"}`, 401, "status", `"error"`},
		{"GET /api/v1/users.info?username=nobody", "", 400, "success", "false"},
		{"GET /api/v1/users.info?username=li_ming", "", 200, "user.emails.0.verified", "true"},
		{"POST /api/v1/dm.create", `{"usernames": "li_ming"}`, 200, "room.usernames", `["theagentcompany","li_ming"]`},
		{"GET /api/v1/subscriptions.get", "", 200, "update.#.t", `["c","c","c","c","d"]`},
		{"POST /api/v1/channels.invite", `{"roomName": "sales", "userIds": ["li_ming", "nobody"]}`, 400, "success", "false"},
		{"POST /api/v1/channels.invite", `{"roomName": "sales", "userIds": ["wang_fang", "zhang_wei"]}`, 200, "channel.usersCount", "4"},
		{history, "", 200, "messages.#.ts", `["2024-10-07T12:08:00.000Z","2024-10-07T11:21:00.000Z","2024-10-07T10:34:00.000Z"]`},
		{history + "&oldest=2024-10-07T10:34:00.000Z&latest=2024-10-07T14:00:00%2B02:00", "", 200, "messages.#.u.username", `["sarah_johnson"]`},
		{"GET /api/v1/groups.listAll", "", 200, "total", "0"},
		{"POST /api/v1/rooms.delete", `{"roomId": "GENERAL"}`, 200, "success", "true"},
	})
	f.holds(`!("general" in state.chat.channels)`)
}

func TestADirectMessageReachesAnNPC(t *testing.T) {
	t.Parallel()
	f := open(t, mocksvc.Config{
		Services: []*pb.Service{{Kind: seed.KindChat, Base: seed.Company}},
		Npcs:     []*pb.Npc{{Name: "Dana Reyes"}, {Name: "Li Ming"}},
		Chat: func(_ context.Context, npc, message string) (string, error) {
			if message == "filtered" {
				return "", errors.New("no answer")
			}
			return npc + " heard " + message, nil
		},
	})
	const post = "POST /api/v1/chat.postMessage"
	room := f.expect(200, chatPort, "POST /api/v1/im.create", `{"username": "dana.reyes"}`).Get("room._id").Str
	f.expect(200, chatPort, post, `{"roomId": "`+room+`", "text": "one"}`)
	f.expect(200, chatPort, post, `{"channel": "@li_ming", "text": "two"}`)
	f.expect(200, chatPort, post, `{"channel": "@david_wong", "text": "three"}`)
	f.expect(502, chatPort, post, `{"channel": "@li_ming", "text": "filtered"}`)
	f.BeginGrading()
	f.expect(200, chatPort, post, `{"roomId": "`+room+`", "text": "from a check"}`)
	f.holds(
		`state.chat.direct["dana.reyes"].map(m, m.text) == ["one", "Dana Reyes heard one", "from a check"]`,
		`state.chat.direct.li_ming.map(m, m.text) == ["two", "Li Ming heard two", "filtered"]`,
		`size(state.chat.direct.david_wong) == 1`,
	)
}

func TestAnInstantReplyIsLaterThanItsMessage(t *testing.T) {
	t.Parallel()
	f := open(t, mocksvc.Config{
		Services: []*pb.Service{{Kind: seed.KindChat}}, Npcs: []*pb.Npc{{Name: "Bo"}},
		Chat: func(context.Context, string, string) (string, error) { return "yes", nil },
	})
	for range 5 {
		sent := f.expect(200, chatPort, "POST /api/v1/chat.postMessage", `{"channel": "@bo", "text": "ready?"}`).Get("message.ts").Str
		f.exchanges(chatPort, []exchange{{"GET /api/v1/im.history?username=bo&oldest=" + sent, "", 200, "messages.#.msg", `["yes"]`}})
	}
}
