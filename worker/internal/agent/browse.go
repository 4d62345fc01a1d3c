package agent

import (
	"context"

	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/worker/internal/browser"
)

const browserSchema = `{"type":"object","properties":{
"action":{"type":"string","enum":["open","read","click","type","screenshot"]},
"url":{"type":"string","description":"open: the address."},
"element":{"type":"integer","description":"click, type: the element's number on the page."},
"text":{"type":"string","description":"type: what to enter, or the option to choose."},
"submit":{"type":"boolean","description":"type: press Enter afterwards."},
"offset":{"type":"integer","description":"read: where to go on in a long page."}},
"required":["action"]}`

var browserOperations = operations{"open": {"url"}, "click": {"element"}, "type": {"element", "text"}}

type browserAction struct {
	Action, URL, Text string
	Element, Offset   int
	Submit            bool
}

func browse(web *browser.Browser) tool {
	const description = "Use a web browser. A page comes back as text, with its links, buttons and fields numbered."
	return newTool("browser", description, browserSchema, browserOperations, func(ctx context.Context, a browserAction) (llm.Message, error) {
		switch a.Action {
		case "open":
			return text(web.Open(ctx, a.URL))
		case "read":
			return text(web.Read(ctx, a.Offset))
		case "click":
			return text(web.Click(ctx, a.Element))
		case "type":
			return text(web.Type(ctx, a.Element, a.Text, a.Submit))
		}
		png, err := web.Screenshot(ctx)
		return llm.Message{Text: "A screenshot of the page.", Images: []llm.Image{{MediaType: "image/png", Data: png}}}, err
	})
}
