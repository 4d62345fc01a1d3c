package mocksvc_test

import "testing"

func TestPlane(t *testing.T) {
	t.Parallel()
	f := openCompany(t)
	const projects, emily = "/api/v1/workspaces/tac/projects/", "8e15a7e6-635a-4ca9-a273-eb1c7a692c23"
	f.expect(404, planePort, "GET /api/v1/workspaces/other/projects/", "")
	f.expect(409, planePort, "POST "+projects, `{"name": "OpenHands"}`)
	project := projects + f.expect(201, planePort, "POST "+projects, `{"name": "Backend Development", "identifier": "BD"}`).Get("id").Str
	done := f.expect(200, planePort, "GET "+project+"/states/", "").Get(`results.#(group=="completed").id`).Str
	issue := f.expect(201, planePort, "POST "+project+"/issues/", `{"name": "Navigation", "description_html": "<p>a &lt; b</p>", "assignees": ["`+emily+`"]}`).Get("id").Str
	f.expect(400, planePort, "PATCH "+project+"/issues/"+issue, `{"name": "Lost", "assignees": ["nobody"]}`)
	f.expect(200, planePort, "PATCH "+project+"/issues/"+issue, `{"state": "`+done+`", "priority": "high"}`)
	f.expect(201, planePort, "POST "+project+"/issues/"+issue+"/comments/", `{"comment_html": "<p>Shipped</p>"}`)
	cycle := project + "/cycles/" + f.expect(201, planePort, "POST "+project+"/cycles/", `{"name": "Sprint 1"}`).Get("id").Str
	f.expect(200, planePort, "POST "+cycle+"/cycle-issues/", `{"issues": ["`+issue+`"]}`)
	got := f.expect(200, planePort, "GET "+cycle+"/cycle-issues", "").Get("results.0.assignees.0").Str
	if got != emily {
		t.Errorf("the cycle's issue is assigned to %q", got)
	}

	first := f.expect(200, planePort, "GET "+projects+"?per_page=3", "")
	second := f.expect(200, planePort, "GET "+projects+"?cursor="+first.Get("next_cursor").Str, "")
	if !first.Get("next_page_results").Bool() || second.Get("next_page_results").Bool() || second.Get("results.#").Int() != 2 {
		t.Errorf("the second page is %s", second)
	}
	f.expect(204, planePort, "DELETE "+projects+"73cb74f7-a7ac-4292-a915-e2f59a09a703/", "")
	f.holds(
		`!("OpenHands" in state.plane.projects)`,
		`state.plane.projects["Backend Development"].issues == [{"name": "Navigation", "description": "a < b", "state": "Done", "priority": "high",
			"assignees": ["emilyzhou"], "cycle": "Sprint 1", "comments": [{"user": "agent", "text": "Shipped"}]}]`,
	)
}

func TestPlaneAnswersInTheRealOnesForms(t *testing.T) {
	t.Parallel()
	f := openCompany(t)
	const workspace = "/api/v1/workspaces/tac/"
	const project = workspace + "projects/Sotopia/"
	f.exchanges(planePort, []exchange{
		{"GET " + workspace + "members/", "", 200, "[0.role,1.role,0.first_name]", `[20,15,"agent"]`},
		{"POST " + workspace + "projects/", `{"name": "sotopia"}`, 409, "@keys", `["name"]`},
		{"POST " + workspace + "projects/", `{"name": "New", "identifier": "sotop"}`, 409, "@keys", `["identifier"]`},
		{"POST " + project + "project-members/", `{"member": "liming"}`, 201, "@keys", `["id","member","role"]`},
		{"POST " + project + "states/", `{"name": "Review", "group": "started"}`, 200, "group", `"started"`},
		{"POST " + project + "states/", `{"name": "Review"}`, 409, "@keys", `["error"]`},
		{"GET " + project + "work-items/", "", 200, "[next_cursor,results.0.description_stripped]", `["1000:1:0"]`},
		{"GET " + workspace + "projects/OpenHands/cycles/", "", 200, "results.#.total_issues", "[4,4]"},
		{"POST " + project + "archive/", "", 204, "", ""},
		{"PATCH " + project, `{"name": "Other"}`, 400, "error", `"Archived project cannot be updated"`},
		{"DELETE " + project + "archive/", "", 204, "", ""},
		{"PATCH " + project, `{"name": "Other"}`, 200, "archived_at", "null"},
	})
	f.expect(409, planePort, "POST /tac/projects/", `{"name": "OpenHands"}`) // The page's form.
	got := f.expect(401, planePort, "GET "+project, "", "X-Api-Key", "")
	if !got.Get("detail").Exists() {
		t.Errorf("without a key the answer is %s", got)
	}
}
