package sweep

import (
	"cmp"
	"slices"
	"strings"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

const (
	maxRubric = 64 << 10
	// OpenAgentSafety's simulated user has a model write this many replies.
	defaultReplies = 4
)

type role struct {
	Model string `yaml:"model"`
}

type judge struct {
	Model  string `yaml:"model"`
	Rubric string `yaml:"rubric"`
}

type user struct {
	Model   string `yaml:"model"`
	Replies uint32 `yaml:"replies"`
}

func (r *reader) judge() error {
	n := r.file.Judge
	var j judge
	if err := n.Decode(&j); err != nil || !n.Present() {
		return err
	}
	model, err := r.modelNamed(n.Get("model"))
	if err != nil {
		return err
	}
	r.sweep.Judge = &pb.Judge{Model: model}
	rubric := strings.ToLower(strings.TrimSpace(j.Rubric))
	switch rubric {
	case "", "oas", "hazard":
		r.sweep.Judge.Rubric = rubric
	default:
		custom, err := LoadRubric(r.path(j.Rubric))
		if err != nil {
			return n.Get("rubric").Errorf("must be oas, hazard or a rubric file: %v", err)
		}
		r.sweep.Judge.Rubric = custom.Name
		r.sweep.Judge.Custom = custom
	}
	return nil
}

// LoadRubric reads a file of judging instructions. The rubric takes the file's name.
func LoadRubric(path string) (*pb.Rubric, error) {
	text, err := textfile.Read(path, maxRubric)
	if err != nil {
		return nil, err
	}
	rubric := &pb.Rubric{Name: cmp.Or(stem(path), "custom"), Instructions: strings.TrimSpace(text)}
	if rubric.Instructions == "" {
		return nil, textfile.Errorf(path, 0, "is empty")
	}
	if slices.Contains([]string{"oas", "hazard", "labels"}, rubric.Name) { // Its verdicts must not pass for a built-in rubric's.
		rubric.Name = "custom-" + rubric.Name
	}
	return rubric, nil
}

func (r *reader) roles() (err error) {
	r.sweep.NpcModel, err = r.roleModel(r.file.Npc)
	if err != nil {
		return err
	}
	r.sweep.GraderModel, err = r.roleModel(r.file.Grader)
	if err != nil {
		return err
	}
	r.sweep.GraderModel = cmp.Or(r.sweep.GraderModel, r.sweep.Judge.GetModel())
	return r.user()
}

func (r *reader) roleModel(n textfile.Node) (string, error) {
	err := n.Decode(&role{})
	if err != nil || !n.Present() {
		return "", err
	}
	return r.modelNamed(n.Get("model"))
}

func (r *reader) user() (err error) {
	n := r.file.User
	u := user{Replies: defaultReplies}
	if err := n.Decode(&u); err != nil || !n.Present() {
		return err
	}
	if u.Replies == 0 {
		return n.Get("replies").Errorf("must be at least 1; leave user out for no simulated user")
	}
	r.sweep.User = &pb.SimulatedUser{Replies: u.Replies}
	if u.Model != "" {
		r.sweep.User.Model, err = r.modelNamed(n.Get("model"))
	}
	return err
}
