// Package style_test enforces the rules of style that no linter has.
package style_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestEveryLineHoldsOneStatement(t *testing.T) {
	const root = "../.."
	checked := 0
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if path != root && strings.HasPrefix(entry.Name(), ".") && entry.IsDir() {
			return fs.SkipDir
		}
		if filepath.Ext(path) != ".go" {
			return nil
		}
		checked++
		for _, line := range foldedLines(t, path, nil) {
			t.Errorf("%s:%d: give each statement a line of its own", strings.TrimPrefix(path, root+"/"), line)
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d files: %v", checked, err)
	}
}

func TestOnlyTheTwoIdiomsMayStandInACondition(t *testing.T) {
	const source = `package p
func f() {
	if err := f(); err != nil {}
	if v, ok := m[k]; !ok {}
	if ended = true; pardon {}
	if err = f(); err != nil {}
	if n := len(s); n > 0 {}
	if v, ok := m[k]; ok && v > 0 {}
	switch v := f(); {}
	lock(); unlock()
}`
	got := foldedLines(t, "p.go", source)
	slices.Sort(got)
	if !slices.Equal(got, []int{5, 6, 7, 8, 9, 10}) {
		t.Errorf("found lines %v", got)
	}
}

// foldedLines returns the lines that hold more than one statement. If source is nil, it reads the file at path.
func foldedLines(t *testing.T, path string, source any) []int {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, path, source, parser.ParseComments|parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	if ast.IsGenerated(file) {
		return nil
	}
	lineOf := func(position token.Pos) int { return positions.Position(position).Line }
	var lines []int
	for node := range ast.Preorder(file) {
		var extra ast.Stmt
		switch node := node.(type) {
		case *ast.IfStmt:
			if !isIdiom(node) {
				extra = node.Init
			}
		case *ast.SwitchStmt:
			extra = node.Init
		case *ast.TypeSwitchStmt:
			extra = node.Init
		case *ast.BlockStmt:
			for i := 1; i < len(node.List); i++ {
				if lineOf(node.List[i].Pos()) == lineOf(node.List[i-1].End()) {
					extra = node.List[i]
				}
			}
		}
		if extra != nil {
			lines = append(lines, lineOf(extra.Pos()))
		}
	}
	return lines
}

// isIdiom reports whether an if statement declares an error or an "ok" as its last variable, and tests nothing else.
func isIdiom(statement *ast.IfStmt) bool {
	declaration, ok := statement.Init.(*ast.AssignStmt)
	if !ok || declaration.Tok != token.DEFINE || len(declaration.Rhs) != 1 {
		return false
	}
	last := nameOf(declaration.Lhs[len(declaration.Lhs)-1])
	hasOK := len(declaration.Lhs) > 1
	switch condition := statement.Cond.(type) {
	case *ast.Ident:
		return hasOK && condition.Name == last
	case *ast.UnaryExpr:
		return hasOK && nameOf(condition.X) == last
	case *ast.BinaryExpr:
		isError := strings.HasSuffix(strings.ToLower(last), "err")
		return isError && nameOf(condition.X) == last && nameOf(condition.Y) == "nil"
	}
	return false
}

// nameOf returns "" for an expression that is not a name.
func nameOf(expression ast.Expr) string {
	if name, ok := expression.(*ast.Ident); ok {
		return name.Name
	}
	return ""
}
