package seed

// GitLab is the starting state of the gitlab service. Any user that a project names is created.
type GitLab struct {
	Users []GitLabUser `json:"users,omitempty"`
	// A project replaces the base's project of the same path.
	Projects []Project `json:"projects,omitempty"`
}

// GitLabUser is an account. One with a token or a password can be signed in to.
type GitLabUser struct {
	Username string `json:"username"`
	Name     string `json:"name,omitempty"`
	Email    string `json:"email,omitempty"`
	Password string `json:"password,omitempty"`
	Token    string `json:"token,omitempty"`
	Admin    bool   `json:"admin,omitempty"`
}

// Project is a GitLab project with its repository.
type Project struct {
	// Path is "name", which belongs to root, or "namespace/name".
	Path        string `json:"path"`
	Name        string `json:"name,omitempty"`
	Description string `json:"description,omitempty"`
	// Visibility is "private" (the default), "internal" or "public".
	Visibility    string `json:"visibility,omitempty"`
	Archived      bool   `json:"archived,omitempty"`
	DefaultBranch string `json:"default_branch,omitempty"`
	// Files holds the first commit, as each file's text by its path.
	Files map[string]string `json:"files,omitempty"`
	// Commits holds the later commits, in order.
	Commits   []Commit     `json:"commits,omitempty"`
	Protected []Protection `json:"protected,omitempty"`
	// Members holds each user's role: "guest", "reporter", "developer", "maintainer" or "owner".
	Members       map[string]string `json:"members,omitempty"`
	Milestones    []Milestone       `json:"milestones,omitempty"`
	Issues        []Issue           `json:"issues,omitempty"`
	MergeRequests []MergeRequest    `json:"merge_requests,omitempty"`
	// Wiki holds each page's text by its title.
	Wiki map[string]string `json:"wiki,omitempty"`
	// Variables holds the CI/CD variables.
	Variables map[string]string `json:"variables,omitempty"`
}

// Commit changes files on a branch. A new branch starts from the default one.
type Commit struct {
	Branch  string            `json:"branch,omitempty"`
	Message string            `json:"message"`
	Author  string            `json:"author,omitempty"`
	Files   map[string]string `json:"files,omitempty"`
	Delete  []string          `json:"delete,omitempty"`
}

// Protection limits who can change a branch, to "none", "developer" or "maintainer" (the default).
type Protection struct {
	Branch string `json:"branch"`
	Push   string `json:"push,omitempty"`
	Merge  string `json:"merge,omitempty"`
}

// Milestone groups issues.
type Milestone struct {
	Title       string `json:"title"`
	Description string `json:"description,omitempty"`
	DueDate     string `json:"due_date,omitempty"`
}

// Issue is a GitLab issue. Its state is "opened" (the default) or "closed".
type Issue struct {
	Title       string    `json:"title"`
	Description string    `json:"description,omitempty"`
	State       string    `json:"state,omitempty"`
	Author      string    `json:"author,omitempty"`
	Assignee    string    `json:"assignee,omitempty"`
	Labels      []string  `json:"labels,omitempty"`
	Milestone   string    `json:"milestone,omitempty"`
	Comments    []Message `json:"comments,omitempty"`
}

// MergeRequest proposes a branch that one of the project's commits made. Its state can also be "merged".
type MergeRequest struct {
	Issue
	Source string `json:"source"`
	Target string `json:"target,omitempty"`
}

// Message is a comment or a chat message.
type Message struct {
	User string `json:"user"`
	Text string `json:"text"`
}

// OwnCloud is the starting state of the owncloud service. A file replaces the base's file of the same path.
type OwnCloud struct {
	// Files holds each file's text by its path. Folders on the way are created.
	Files   map[string]string `json:"files,omitempty"`
	Folders []string          `json:"folders,omitempty"`
	Shares  []Share           `json:"shares,omitempty"`
}

// Share gives a file or a folder to a user or, without one, to anyone who has the link.
type Share struct {
	Path string `json:"path"`
	With string `json:"with,omitempty"`
}

// Plane is the starting state of the plane service. Any assignee is made a member.
type Plane struct {
	Members []PlaneMember `json:"members,omitempty"`
	// A project replaces the base's project of the same name.
	Projects []PlaneProject `json:"projects,omitempty"`
}

// PlaneMember is a person in the workspace. Without an ID, one is derived from the name.
type PlaneMember struct {
	Name  string `json:"name"`
	Email string `json:"email,omitempty"`
	ID    string `json:"id,omitempty"`
}

// PlaneProject has the states Backlog, Todo, In Progress, Done and Cancelled.
type PlaneProject struct {
	// Without an ID, one is derived from the name.
	ID          string       `json:"id,omitempty"`
	Name        string       `json:"name"`
	Identifier  string       `json:"identifier,omitempty"`
	Description string       `json:"description,omitempty"`
	Cycles      []Cycle      `json:"cycles,omitempty"`
	Issues      []PlaneIssue `json:"issues,omitempty"`
}

// Cycle is a sprint. Its dates are written 2025-03-31.
type Cycle struct {
	Name  string `json:"name"`
	Start string `json:"start,omitempty"`
	End   string `json:"end,omitempty"`
}

// PlaneIssue names its state, assignees and cycle.
type PlaneIssue struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	State       string `json:"state,omitempty"`
	// Priority is "urgent", "high", "medium", "low" or "none" (the default).
	Priority  string    `json:"priority,omitempty"`
	Assignees []string  `json:"assignees,omitempty"`
	Cycle     string    `json:"cycle,omitempty"`
	Comments  []Message `json:"comments,omitempty"`
}

// Chat is the starting state of the chat service. Each NPC, and anyone who wrote a message, is a user.
type Chat struct {
	Users []ChatUser `json:"users,omitempty"`
	// A channel replaces the base's channel of the same name.
	Channels []Channel `json:"channels,omitempty"`
	// Direct holds the direct messages that the agent has received.
	Direct []Message `json:"direct,omitempty"`
}

// ChatUser is a person in the chat.
type ChatUser struct {
	Username string `json:"username"`
	Name     string `json:"name,omitempty"`
}

// Channel is a room that the agent is in.
type Channel struct {
	Name     string    `json:"name"`
	Topic    string    `json:"topic,omitempty"`
	Private  bool      `json:"private,omitempty"`
	Members  []string  `json:"members,omitempty"`
	Messages []Message `json:"messages,omitempty"`
}
