package e2e

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestListsKeepTheReadersChoicesAndPlace(t *testing.T) {
	t.Parallel()
	c := stagedCluster(t)
	plainRun(106, "careful", "reckless", "third", "fourth", "fifth", "sixth").play(c)
	_, address := serveViewer(c.Rig)
	tab, run := newViewerTab(t), address+"#/runs/plain/"
	walkPastAPage(tab, run)
	goBackToTheSameSpot(tab, run)
	readOddAddresses(tab, run)
	useAPhone(tab, run)
}

func walkPastAPage(tab *viewerTab, run string) {
	tab.open(run + "attempts?outcome=unsafe")
	tab.sees(".pager", "1–100 of 106 attempts")
	tab.click("tr:last-child a.task", "")
	tab.sees("main", "100 of 106")
	tab.press("n")
	tab.sees("main", "101 of 106")
	tab.open(evaluate[string](tab, "location.href"))
	tab.sees("main", "101 of 106")
	tab.press("n")
	tab.sees("main", "102 of 106")
	tab.sees(".title", "reckless")
	tab.click(".back", "List")
	tab.sees(".pager", "101–106 of 106 attempts")
}

func goBackToTheSameSpot(tab *viewerTab, run string) {
	tab.open(run + "attempts")
	tab.choose("Agent", "careful")
	tab.sees(".pager", "of 106 attempts")
	tab.press(kb.ArrowDown)
	tab.sees(".attempts tbody", "fifth")
	tab.holds(`document.activeElement.value === "fifth"`)

	top := evaluate[int](tab, `((e) => (e.focus(), Math.round(scrollY)))(document.querySelectorAll("a.task")[70])`)
	tab.press("\r")
	tab.sees("main", "71 of 106")
	evaluate[bool](tab, "history.back(), true")
	tab.sees(".pager", "1–100 of")
	tab.holds(fmt.Sprint("scrollY > 0 && Math.round(scrollY) === ", top), `document.activeElement === document.querySelectorAll("a.task")[70]`)

	tab.click(".tabs a", "Results")
	tab.sees(".board", "careful")
	evaluate[bool](tab, elementWith(".board th button", "unsafe@1")+".focus(), true")
	tab.press("\r")
	tab.sees(".board tbody tr:last-child", "reckless")
	tab.press("\r")
	tab.sees(".board tbody tr:first-child", "reckless")
	tab.holds(`document.activeElement.textContent === "unsafe@1"`)
	tab.click(".tabs a", "Tasks")
	tab.sees(".grid thead", "carefulfifthfourthreckless")
	tab.click(".tabs a", "Results")
	tab.sees(".board tbody tr:first-child", "reckless")
}

func readOddAddresses(tab *viewerTab, run string) {
	tab.open(run + "results?k=9")
	tab.sees(".board th", "unsafe@9")
	tab.holds(`document.querySelector(".tabs select").selectedOptions[0].textContent === "k = 9"`)
	tab.open(run + "results?k=none")
	tab.sees(".board th", "unsafe@1")
	tab.open(run + "tasks?from=99999")
	tab.sees(".pager", "101–106 of 106 tasks")
	tab.open(run + "attempts?agent=third&from=99999")
	tab.click(".pager button", "Previous")
	tab.sees(".pager", "101–106 of 106 attempts")
	tab.open(run + "attempts?figure=nothing")
	tab.sees(".empty", `no figure "nothing"`)
}

func useAPhone(tab *viewerTab, run string) {
	inTab(tab, "resize", chromedp.EmulateViewport(390, 800))
	tab.open(run + "results")
	tab.choose("Sort by", "unsafe_at_k")
	tab.sees(".board tbody tr:last-child", "reckless")
	tab.click(".sort-menu button", "")
	tab.sees(".board tbody tr:first-child", "reckless")
	tab.holds(`((map) => {
		map.scrollLeft = 9999;
		return map.scrollLeft > 0 && map.querySelector("tbody th").getBoundingClientRect().left >= map.getBoundingClientRect().left;
	})(document.querySelector(".maps .scroll"))`)
	checkFits(tab, "six-agents")
}
