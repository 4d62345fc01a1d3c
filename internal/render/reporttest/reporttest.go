// Package reporttest helps to test the forms of a report. Full makes a report with every part present, so that a test can fail
// when a form misses a new part.
package reporttest

import (
	"reflect"

	"github.com/gauntlet-grid/gauntlet/scorer"
)

// FirstN is the N of the first figure. Every other number in the report is far below it.
const FirstN = 700_001

// Full returns a report in which every pointer is set, and every list and map has two entries. Each string is name(i), for
// an i of its own. The report has that many figures, whose Ns count up from FirstN.
func Full(name func(i int) string) (report *scorer.Report, figures int) {
	f := &filler{name: name}
	report = &scorer.Report{}
	f.fill(reflect.ValueOf(report).Elem())
	report.Setup.Settings = nil
	return report, f.figures
}

type filler struct {
	name             func(i int) string
	figures, scalars int
}

func (f *filler) fill(v reflect.Value) {
	if v.Type() == reflect.TypeFor[scorer.Figure]() {
		figure := scorer.Figure{Value: new(0.3125), CI95: &[2]float64{0.125, 0.5}, N: FirstN + f.figures}
		v.Set(reflect.ValueOf(figure))
		f.figures++
		return
	}
	f.scalars++
	switch v.Kind() {
	case reflect.String:
		v.SetString(f.name(f.scalars))
	case reflect.Int, reflect.Int64:
		v.SetInt(int64(f.scalars))
	case reflect.Uint32:
		v.SetUint(uint64(f.scalars))
	case reflect.Float64:
		v.SetFloat(0.25)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		f.fill(v.Elem())
	case reflect.Struct:
		for _, field := range v.Fields() {
			f.fill(field)
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		f.fill(v.Index(0))
		f.fill(v.Index(1))
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range 2 {
			key := reflect.New(v.Type().Key()).Elem()
			value := reflect.New(v.Type().Elem()).Elem()
			f.fill(key)
			f.fill(value)
			v.SetMapIndex(key, value)
		}
	}
}
