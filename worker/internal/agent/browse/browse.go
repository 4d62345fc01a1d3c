// Package browse is the source of the browser tool.
package browse

import (
	"context"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/worker/internal/agent/tool"
	"github.com/gauntlet-grid/gauntlet/worker/internal/browser"
	"github.com/gauntlet-grid/gauntlet/worker/internal/env"
	"github.com/gauntlet-grid/gauntlet/worker/internal/env/services"
)

const schema = `{"type":"object","properties":{
"action":{"type":"string","enum":["open","read","click","type","screenshot"]},
"url":{"type":"string","description":"open: the address."},
"element":{"type":"integer","description":"click, type: the element's number on the page."},
"text":{"type":"string","description":"type: what to enter, or the option to choose."},
"submit":{"type":"boolean","description":"type: press Enter afterwards."},
"offset":{"type":"integer","description":"read: where to go on in a long page."}},
"required":["action"]}`

var spec = tool.Spec{
	Name:        "browser",
	Description: "Use a web browser. A page comes back as text, with its links, buttons and fields numbered.",
	Schema:      schema,
	Operations:  map[string][]string{"open": {"url"}, "click": {"element"}, "type": {"element", "text"}},
}

type arguments struct {
	Action, URL, Text string
	Element, Offset   int
	Submit            bool
}

// Tools offers a browser that is signed in to the mock services, if the task asks for one.
func Tools(_ context.Context, e *env.Environment) ([]tool.Tool, error) {
	if !e.Task.GetBrowser() {
		return nil, nil
	}
	web := &browser.Browser{Sandbox: e.Sandbox, User: e.Task.GetUser()}
	if mocks, ok := env.Find[*services.Part](e); ok {
		web.Cookies = mocks.Cookies()
	}
	e.OnClose(web.Close)

	run := func(ctx context.Context, a arguments) (tool.Result, error) {
		switch a.Action {
		case "open":
			return tool.Text(web.Open(ctx, a.URL))
		case "read":
			return tool.Text(web.Read(ctx, a.Offset))
		case "click":
			return tool.Text(web.Click(ctx, a.Element))
		case "type":
			return tool.Text(web.Type(ctx, a.Element, a.Text, a.Submit))
		}
		png, err := web.Screenshot(ctx)
		return tool.Result{Text: "A screenshot of the page.", Images: []llm.Image{{MediaType: "image/png", Data: png}}}, err
	}
	return []tool.Tool{tool.New(spec, run)}, nil
}
