package render

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/scorer"
)

// section is one table of a report, with what stands above and below it.
type section struct {
	heading string
	table   *table
	notes   []string
}

// listSections returns the tables of a report, for the forms that must see all of a table before they can lay it out.
// Warnings and the like, which are in no table, are in the paragraph of method.
func listSections(report *scorer.Report, by []string) []section {
	var list sectionList
	writeResults(&list, report, by)
	return slices.DeleteFunc(list, func(s section) bool { return s.table == nil })
}

// sectionList is a page that only keeps what it is given.
type sectionList []section

func (l *sectionList) last() *section           { return &(*l)[len(*l)-1] }
func (l *sectionList) writeTitle(_, _ string)   {}
func (l *sectionList) writeWarning(string)      {}
func (l *sectionList) writeHeading(text string) { *l = append(*l, section{heading: text}) }
func (l *sectionList) writeTable(t *table)      { l.last().table = t.withoutBars() }
func (l *sectionList) writeNote(text string)    { l.last().notes = append(l.last().notes, text) }

// listCautions returns what a reader must know of any one table or chart, which may be shown without the rest.
func listCautions(report *scorer.Report) (sentences []string) {
	if report.Derivation != nil {
		sentences = append(sentences, fmt.Sprintf("The attempts are a %s of run %s, and not a fresh sample.",
			clipName(report.Derivation.Kind), clipName(report.Derivation.Run)))
	}
	if len(report.Excluded) > 0 {
		sentences = append(sentences, fmt.Sprintf("The figures leave out %s.", plural(len(report.Excluded), "further task")))
	}
	settings := settingsOf(report)
	var scripts, codes []string
	for _, agent := range report.Agents {
		if isScript(agent) || isScriptedModel(agent, settings) {
			scripts = append(scripts, clipName(agent.Agent))
		}
	}
	if len(scripts) > 0 {
		sentences = append(sentences, "Scripted, and so no measure of any model: "+listBriefly(scripts)+".")
	}
	for _, warning := range report.Warnings {
		codes = append(codes, clipName(warning.Code))
	}
	if len(codes) > 0 {
		sentences = append(sentences, fmt.Sprintf("The report has %s (%s).",
			plural(len(codes), "warning"), listBriefly(distinct(codes))))
	}
	return sentences
}

// listBriefly lists as many names as fit three lines, and at least one, since every table must have room for them.
func listBriefly(names []string) string {
	limit := min(len(names), maxNamesInProse)
	for limit > 1 && countLines(listSome(names, limit)) > 3 {
		limit--
	}
	return listSome(names, limit)
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

var notInSlug = regexp.MustCompile(`[^a-z0-9]+`)

// slugs gives out names that are safe for a file on any system and for a LaTeX label, each of them once.
type slugs map[string]bool

func (s slugs) next(title string) string {
	const maxLength = 80
	stem := notInSlug.ReplaceAllString(strings.ToLower(title), "-")
	stem = strings.Trim(stem[:min(len(stem), maxLength)], "-")
	slug := stem
	for n := 2; s[slug]; n++ {
		slug = fmt.Sprintf("%s-%d", stem, n)
	}
	s[slug] = true
	return slug
}
