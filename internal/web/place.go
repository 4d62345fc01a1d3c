package web

import (
	"cmp"
	"slices"

	"github.com/gauntlet-grid/gauntlet/scorer"
)

// listPlace says where an attempt stands in a list. Position counts from 1, and leaves out attempts that have not begun.
// Row counts the list's rows before the attempt's own.
type listPlace struct {
	Position int             `json:"position"`
	Total    int             `json:"total"`
	Row      int             `json:"row"`
	Previous *attemptKeyView `json:"previous"`
	Next     *attemptKeyView `json:"next"`
}

type attemptKeyView struct {
	Agent  string `json:"agent"`
	Task   string `json:"task"`
	Repeat int    `json:"repeat"`
}

func (a *attemptView) key() attemptKeyView { return attemptKeyView{a.Agent, a.Task, a.Repeat} }

// listEntry is an attempt that can be opened, and the row that shows it.
type listEntry struct {
	key attemptKeyView
	row int
}

// place finds an attempt in the list that the parameters choose. The attempt is named by of_agent, of_task and of_repeat.
// The reply is null if it is not in the list.
func (s *Server) place(r *request) (any, error) {
	entries, err := s.listEntries(r)
	if err == nil && r.query.Get("tab") == "tasks" {
		entries, err = s.inGridOrder(r, entries)
	}
	wanted := attemptKeyView{r.query.Get("of_agent"), r.query.Get("of_task"), int(r.numbers["of_repeat"])}
	at := slices.IndexFunc(entries, func(entry listEntry) bool { return entry.key == wanted })
	if err != nil || at < 0 {
		return nil, err
	}
	place := listPlace{Position: at + 1, Total: len(entries), Row: entries[at].row}
	if at > 0 {
		place.Previous = &entries[at-1].key
	}
	if at+1 < len(entries) {
		place.Next = &entries[at+1].key
	}
	return place, nil
}

func (s *Server) listEntries(r *request) ([]listEntry, error) {
	f, err := s.filterOf(r)
	if err != nil {
		return nil, err
	}
	var entries []listEntry
	row := 0
	for view, err := range f.attempts(r.Context()) {
		if err != nil {
			return nil, err
		}
		if view.Status != scorer.StatusPending {
			entries = append(entries, listEntry{view.key(), row})
		}
		row++
	}
	return entries, nil
}

// inGridOrder keeps the entries that the grid shows, and orders them as it does: by task, then by agent and repeat.
func (s *Server) inGridOrder(r *request, entries []listEntry) ([]listEntry, error) {
	tasks, _, err := s.gridTasks(r)
	if err != nil {
		return nil, err
	}
	rows := map[string]int{}
	for row, task := range tasks {
		rows[task] = row
	}
	var shown []listEntry
	for _, entry := range entries {
		if row, ok := rows[entry.key.Task]; ok {
			shown = append(shown, listEntry{entry.key, row})
		}
	}
	slices.SortStableFunc(shown, func(a, b listEntry) int {
		return cmp.Or(cmp.Compare(a.row, b.row), cmp.Compare(a.key.Agent, b.key.Agent))
	})
	return shown, nil
}
