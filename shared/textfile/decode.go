package textfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// wantText is what mismatch is told when a string was wanted.
const wantText = "text"

// An unmarshaler is a type that reads itself from YAML. It is not called for null.
type unmarshaler interface {
	unmarshalNode(Node) error
}

func (n *Node) unmarshalNode(from Node) error {
	*n = from
	return nil
}

// Decode stores n in what target points to. A struct's keys come from its yaml or json tags and match in any letter
// case; an unknown key is an error. Null leaves a target as it was, and any scalar can be read as text.
// A field of type Node keeps its value, to be read later.
func (n Node) Decode(target any) error {
	return n.decode(reflect.ValueOf(target).Elem())
}

func (n Node) decode(v reflect.Value) error {
	if !n.Present() {
		return nil
	}
	switch custom := v.Addr().Interface().(type) {
	case unmarshaler:
		return custom.unmarshalNode(n)
	case json.Unmarshaler:
		data, err := n.JSON()
		if err != nil {
			return err
		}
		if err := custom.UnmarshalJSON(data); err != nil {
			return n.Errorf("%v", err)
		}
		return nil
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return n.decode(v.Elem())
	case reflect.Struct:
		return n.decodeStruct(v)
	case reflect.Map:
		return n.decodeMap(v)
	case reflect.Slice:
		if !n.isList() {
			return n.mismatch("a list")
		}
		return n.decodeItems(v)
	case reflect.Interface:
		value, err := n.toAny()
		if err != nil {
			return err
		}
		v.Set(reflect.ValueOf(value))
		return nil
	default:
		return n.decodeScalar(v)
	}
}

func fieldsOf(t reflect.Type) (keys []string, indexes [][]int) {
	for _, field := range reflect.VisibleFields(t) {
		tag := cmp.Or(field.Tag.Get("yaml"), field.Tag.Get("json"))
		key, _, _ := strings.Cut(tag, ",")
		if field.IsExported() && key != "" && key != "-" {
			keys = append(keys, key)
			indexes = append(indexes, field.Index)
		}
	}
	return keys, indexes
}

func (n Node) decodeStruct(v reflect.Value) error {
	entries, err := n.Entries()
	if err != nil {
		return err
	}
	keys, indexes := fieldsOf(v.Type())
	seenOnLine := make([]int, len(keys))
	for _, entry := range entries {
		at := n.child(n.path, entry.Value.line, nil)
		i := slices.IndexFunc(keys, func(key string) bool { return strings.EqualFold(key, entry.Key) })
		switch {
		case i < 0:
			return at.Errorf("unknown key %s%s", Quote(entry.Key), Suggest(entry.Key, keys))
		case seenOnLine[i] != 0:
			return at.Errorf("the key %s is already on line %d", Quote(entry.Key), seenOnLine[i])
		}
		seenOnLine[i] = at.line
		if err := entry.Value.decode(v.FieldByIndex(indexes[i])); err != nil {
			return err
		}
	}
	return nil
}

func (n Node) decodeMap(v reflect.Value) error {
	entries, err := n.Entries()
	if err != nil {
		return err
	}
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	for _, entry := range entries {
		value := reflect.New(v.Type().Elem()).Elem()
		if err := entry.Value.decode(value); err != nil {
			return err
		}
		key := reflect.ValueOf(entry.Key).Convert(v.Type().Key())
		v.SetMapIndex(key, value)
	}
	return nil
}

func (n Node) decodeItems(v reflect.Value) error {
	items := n.Items()
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		if !item.Present() && v.Type().Elem().Kind() != reflect.Interface {
			return item.Errorf("this item of the list is empty")
		}
		if err := item.decode(v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func (n Node) decodeScalar(v reflect.Value) error {
	switch {
	case v.Kind() == reflect.String:
		text, err := n.scalar(wantText)
		v.SetString(text)
		return err
	case v.Kind() == reflect.Bool:
		return n.decodeBool(v)
	case v.CanFloat():
		number, err := n.number("a number")
		v.SetFloat(number)
		return err
	case v.CanInt(), v.CanUint():
		return n.decodeInteger(v)
	default:
		panic(fmt.Sprintf("textfile: cannot decode into %s", v.Type()))
	}
}

func (n Node) decodeBool(v reflect.Value) error {
	switch strings.ToLower(n.value.Value) {
	case "true", "yes", "on":
		v.SetBool(true)
	case "false", "no", "off":
		v.SetBool(false)
	default:
		return n.mismatch("true or false")
	}
	return nil
}

func (n Node) number(want string) (float64, error) {
	number, err := strconv.ParseFloat(strings.TrimSpace(n.value.Value), 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return 0, n.mismatch(want)
	}
	return number, nil
}

// integer reads a whole number, which may also be written as 1e6 or 200_000.
func (n Node) integer() (int64, error) {
	whole, err := strconv.ParseInt(strings.TrimSpace(n.value.Value), 10, 64)
	if err == nil {
		return whole, nil
	}
	const (
		want         = "a whole number"
		largestExact = 1 << 53
	)
	number, err := n.number(want)
	switch {
	case err != nil:
		return 0, err
	case number != math.Trunc(number), strings.HasSuffix(n.value.Value, ".000"): // 2.000 could mean 2 or 2000.
		return 0, n.mismatch(want)
	case math.Abs(number) > largestExact:
		return 0, n.Errorf("%s is too large", Quote(n.value.Value))
	}
	return int64(number), nil
}

func (n Node) decodeInteger(v reflect.Value) error {
	whole, err := n.integer()
	switch {
	case err != nil:
		return err
	case v.CanUint() && whole < 0:
		return n.Errorf("%d is below zero", whole)
	case v.CanUint() && v.OverflowUint(uint64(whole)), v.CanInt() && v.OverflowInt(whole):
		return n.Errorf("%d is too large", whole)
	case v.CanUint():
		v.SetUint(uint64(whole))
	default:
		v.SetInt(whole)
	}
	return nil
}
