package compat

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// privateFolders hold no format that a user reads or writes, or only generated code that buf checks.
var privateFolders = []string{
	"proto", "test", "internal/atifcheck", "internal/web", "worker/internal/browser", "worker/internal/defence", "worker/internal/guest",
}

// modelReplyTypes are released types that only read a model's reply to a prompt of ours. No user sees their keys.
var modelReplyTypes = []string{"label.Labels"}

// object is the keys of one struct with json, yaml or toml tags, or of one map that a command prints.
type object struct {
	// name is empty unless the object is a named type.
	name, place string
	// keys are such as "yaml steps". A JSON key that is never left out is also there as "json steps always".
	keys facts
	// embedded names the types whose keys it has too.
	embedded []string
}

// This test reads the source, so it also covers the fields that only a rare run prints, and every key of the sweep, task
// and manifest files. A type may be renamed or moved, as long as some type still has all of its keys.
func TestEveryReleasedJSONFieldAndFileKeyRemains(t *testing.T) {
	t.Parallel()
	released, current := sources(t)
	objectsNow := objectsIn(t, current)
	before, now := facts{}, facts{}
	for _, old := range objectsIn(t, released) {
		if slices.Contains(modelReplyTypes, old.name) {
			continue
		}
		successor := successorOf(old, objectsNow)
		for key := range old.keys {
			fact := fmt.Sprintf("%s, of %s", key, old.place)
			before[fact], now[fact] = true, successor.keys[key]
		}
	}
	expectKept(t, before, now, 700)
}

// successorOf returns the object of the same name and package, or else the one that has the most of the old one's keys.
func successorOf(old *object, candidates []*object) *object {
	best, mostShared := &object{}, 0
	for _, candidate := range candidates {
		if old.name != "" && candidate.name == old.name {
			return candidate
		}
		shared := 0
		for key := range old.keys {
			if candidate.keys[key] {
				shared++
			}
		}
		if shared > mostShared {
			best, mostShared = candidate, shared
		}
	}
	return best
}

func objectsIn(t *testing.T, root string) []*object {
	t.Helper()
	var objects []*object
	check(t, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := path != "." && strings.HasPrefix(entry.Name(), ".")
		if entry.IsDir() && (hidden || entry.Name() == "testdata" || slices.Contains(privateFolders, path)) {
			return fs.SkipDir
		}
		if !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return nil
		}
		found, err := objectsInFile(root, path)
		objects = append(objects, found...)
		return err
	}))
	byName := map[string]*object{}
	for _, o := range objects {
		byName[o.name] = o
	}
	for _, o := range objects {
		o.addEmbeddedKeys(byName)
	}
	return slices.DeleteFunc(objects, func(o *object) bool { return len(o.keys) == 0 })
}

func (o *object) addEmbeddedKeys(byName map[string]*object) {
	names := o.embedded
	o.embedded = nil
	for _, name := range names {
		inner := byName[name]
		if inner != nil {
			inner.addEmbeddedKeys(byName)
			maps.Copy(o.keys, inner.keys)
		}
	}
}

func objectsInFile(root, path string) ([]*object, error) {
	source, err := os.ReadFile(filepath.Join(root, path))
	if err != nil {
		return nil, err
	}
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, path, source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	var objects []*object
	names := map[ast.Node]string{}
	ast.Inspect(file, func(node ast.Node) bool {
		var found *object
		switch node := node.(type) {
		case *ast.TypeSpec:
			names[node.Type] = file.Name.Name + "." + node.Name.Name
		case *ast.StructType:
			found = structObject(file.Name.Name, node)
		case *ast.CallExpr:
			found = printedMap(node)
		}
		if found != nil {
			found.name = names[node]
			found.place = strings.TrimSpace(fmt.Sprint(found.name, " ", positions.Position(node.Pos())))
			objects = append(objects, found)
		}
		return true
	})
	return objects, nil
}

func structObject(pkg string, node *ast.StructType) *object {
	o := &object{keys: facts{}}
	for _, field := range node.Fields.List {
		named := field.Tag != nil && o.addTag(field.Tag.Value)
		if len(field.Names) > 0 || named {
			continue
		}
		name := strings.TrimPrefix(types.ExprString(field.Type), "*")
		if !strings.Contains(name, ".") {
			name = pkg + "." + name
		}
		o.embedded = append(o.embedded, name)
	}
	return o
}

// addTag adds the keys that a field's tag names, and reports whether there were any.
func (o *object) addTag(literal string) (named bool) {
	tag := reflect.StructTag(strings.Trim(literal, "`"))
	for _, format := range []string{"json", "yaml", "toml"} {
		key, options, _ := strings.Cut(tag.Get(format), ",")
		if key == "" || key == "-" {
			continue
		}
		named = true
		o.keys[format+" "+key] = true
		if format == "json" && !strings.Contains(options, "omit") {
			o.keys["json "+key+" always"] = true
		}
	}
	return named
}

// printedMap returns the keys in a call such as printJSON(map[string]any{"url": url}), or nil for any other call.
func printedMap(call *ast.CallExpr) *object {
	if !strings.HasSuffix(types.ExprString(call.Fun), "printJSON") || len(call.Args) != 1 {
		return nil
	}
	literal, ok := call.Args[0].(*ast.CompositeLit)
	if !ok {
		return nil
	}
	o := &object{keys: facts{}}
	for _, element := range literal.Elts {
		pair, ok := element.(*ast.KeyValueExpr)
		if !ok {
			continue
		}
		key, err := strconv.Unquote(types.ExprString(pair.Key))
		if err == nil {
			o.addTag(fmt.Sprintf("json:%q", key))
		}
	}
	return o
}
