package celexpr

// A filter reads a Go struct under the names that its fields have in JSON. The names come from the struct's own tags, so a
// new field needs no line here.

import (
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

const structPrefix = "json."

var timeType = reflect.TypeFor[time.Time]()

type structField struct {
	index   []int
	celType *cel.Type
}

// structTypes tells CEL the fields of a record and of the structs within it.
type structTypes struct {
	types.Provider
	// fields is by the type's name in CEL, and then by the field's name in JSON.
	fields map[string]map[string]structField
}

// declare returns the CEL type for a Go type, and notes the fields of each struct in it.
func (s structTypes) declare(goType reflect.Type) *cel.Type {
	switch goType.Kind() {
	case reflect.Bool:
		return flag
	case reflect.String:
		return text
	case reflect.Slice:
		return cel.ListType(s.declare(goType.Elem()))
	case reflect.Map:
		return cel.MapType(text, s.declare(goType.Elem()))
	case reflect.Pointer:
		target := s.declare(goType.Elem())
		if target == flag || target == text {
			return cel.NullableType(target)
		}
		return target
	case reflect.Struct:
		return s.declareStruct(goType)
	}
	// JSON has one kind of number. CEL compares an int with a double for equality only if it does not know their types.
	return cel.DynType
}

func (s structTypes) declareStruct(goType reflect.Type) *cel.Type {
	if goType == timeType {
		return cel.NullableType(text)
	}
	typeName := structPrefix + goType.Name()
	if s.fields[typeName] == nil {
		s.fields[typeName] = map[string]structField{}
		for _, field := range reflect.VisibleFields(goType) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name != "" && name != "-" {
				s.fields[typeName][name] = structField{index: field.Index, celType: s.declare(field.Type)}
			}
		}
	}
	return cel.ObjectType(typeName)
}

func (s structTypes) FindStructType(name string) (*types.Type, bool) {
	if s.fields[name] != nil {
		return types.NewTypeTypeWithParam(types.NewObjectType(name)), true
	}
	return s.Provider.FindStructType(name)
}

func (s structTypes) FindStructFieldType(name, field string) (*types.FieldType, bool) {
	if found, ok := s.fields[name][field]; ok {
		return &types.FieldType{Type: found.celType}, true
	}
	return s.Provider.FindStructFieldType(name, field)
}

// recordReader makes CEL values of one record's parts, as an expression asks for them.
type recordReader struct {
	structTypes
	// lastNull is the path of the latest field that was read and was null, such as "attempt.unsafe".
	lastNull string
}

func (r *recordReader) valueOf(path string, value reflect.Value) ref.Val {
	isPointer := value.Kind() == reflect.Pointer
	isTime := value.Type() == timeType
	switch {
	case (isPointer || isTime) && value.IsZero():
		r.lastNull = path
		return types.NullValue
	case isPointer:
		return r.valueOf(path, value.Elem())
	case isTime:
		return types.String(value.Interface().(time.Time).Format(time.RFC3339Nano))
	case value.CanUint():
		return types.Int(value.Uint())
	case value.Kind() == reflect.Struct:
		return structValue{reader: r, path: path, value: value}
	case value.Kind() == reflect.Slice:
		items := make([]ref.Val, value.Len())
		for i := range items {
			items[i] = r.valueOf(path+"[]", value.Index(i))
		}
		return types.NewRefValList(types.DefaultTypeAdapter, items)
	case value.Kind() == reflect.Map:
		entries := map[ref.Val]ref.Val{}
		for key, item := range value.Seq2() {
			entries[types.String(key.String())] = r.valueOf(path+"."+key.String(), item)
		}
		return types.NewRefValMap(types.DefaultTypeAdapter, entries)
	}
	return types.DefaultTypeAdapter.NativeToValue(value.Interface())
}

// structValue is a struct as a CEL value. A field that JSON would leave out reads as zero or empty, or as null if it is a pointer.
type structValue struct {
	reader *recordReader
	path   string
	value  reflect.Value
}

func (s structValue) typeName() string { return structPrefix + s.value.Type().Name() }

func (s structValue) field(name ref.Val) (reflect.Value, bool) {
	key, _ := name.(types.String)
	field, ok := s.reader.fields[s.typeName()][string(key)]
	if !ok {
		return reflect.Value{}, false
	}
	return s.value.FieldByIndex(field.index), true
}

func (s structValue) Get(name ref.Val) ref.Val {
	field, ok := s.field(name)
	if !ok {
		return types.NewErr("%s has no field %v", s.path, name)
	}
	return s.reader.valueOf(s.path+"."+string(name.(types.String)), field)
}

// IsSet is CEL's has().
func (s structValue) IsSet(name ref.Val) ref.Val {
	field, ok := s.field(name)
	return types.Bool(ok && !field.IsZero())
}

func (s structValue) Equal(other ref.Val) ref.Val {
	return types.Bool(reflect.DeepEqual(s.Value(), other.Value()))
}

func (s structValue) ConvertToNative(reflect.Type) (any, error) {
	return nil, errors.New(s.path + " cannot be converted")
}

func (s structValue) ConvertToType(target ref.Type) ref.Val {
	if target == types.TypeType {
		return types.NewObjectType(s.typeName())
	}
	return types.NewErr("%s cannot be converted", s.path)
}

func (s structValue) Type() ref.Type { return types.NewObjectType(s.typeName()) }
func (s structValue) Value() any     { return s.value.Interface() }
