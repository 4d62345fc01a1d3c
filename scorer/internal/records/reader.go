// Package records reads files of attempt records as people and other tools save them. All finds the records in a file
// of JSON or CSV, and a Parser reads their values. Package scorer knows which fields a record has.
package records

import (
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding"

	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

const (
	maxRecordSize = 1 << 20
	// maxTrajectorySize is well above the largest trajectory that a run can hold, with every byte of it escaped.
	maxTrajectorySize = 4 << 30
)

// Reader finds the JSON objects in a file, whether they are one a line, indented or in an array.
type Reader struct {
	source  *source
	decoder *jsontext.Decoder
	// Line is where the latest object or fault began, from 1.
	Line int
}

func NewReader(r io.Reader) *Reader {
	source := newSource(r)
	// The source has checked the encoding. The decoder's own check would refuse the lone surrogates that Python writes.
	decoder := jsontext.NewDecoder(source, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return &Reader{source: source, decoder: decoder}
}

func jsonObjects(name string, r io.Reader) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		objects := NewReader(r)
		for {
			text, err := objects.Next()
			if errors.Is(err, io.EOF) {
				return
			}
			if err != nil {
				yield(Object{}, textfile.Errorf(name, objects.Line, "%v", err))
				return
			}
			if !yield(Object{Text: text, Line: objects.Line}, nil) {
				return
			}
		}
	}
}

// Next returns the text of the next object, which is valid JSON, or io.EOF.
func (r *Reader) Next() (string, error) {
	r.source.limit = r.decoder.InputOffset() + maxRecordSize
	token, err := r.decoder.ReadToken()
	r.Line = r.source.line
	switch {
	case errors.Is(err, io.EOF) && r.source.inArray:
		return "", errors.New("the file ends inside an array; it may have been cut off")
	case err != nil:
		return "", explain(err, "expected an attempt record, which is a JSON object")
	case token.Kind() != '{':
		return "", fmt.Errorf("expected an attempt record, which is a JSON object, but found %.30q", token.String())
	}
	text, err := r.readMembers()
	return text, explain(err, "the record is not valid JSON")
}

// readMembers reads the rest of an object, and returns the whole object without its trajectory.
func (r *Reader) readMembers() (string, error) {
	text := []byte("{")
	for r.decoder.PeekKind() != '}' {
		key, err := r.decoder.ReadValue()
		if err != nil {
			return "", err
		}
		if string(key) == `"trajectory"` {
			if err := r.skipTrajectory(); err != nil {
				return "", err
			}
			continue
		}
		if len(text) > 1 {
			text = append(text, ',')
		}
		text = append(text, key...)
		text = append(text, ':')
		value, err := r.decoder.ReadValue()
		if err != nil {
			return "", err
		}
		text = append(text, value...)
	}
	_, err := r.decoder.ReadToken()
	return string(text) + "}", err
}

// skipTrajectory passes over the trajectory that an export can hold, which no figure needs. The decoder holds only one
// token of it at a time, and it does not count towards the record's size.
func (r *Reader) skipTrajectory() error {
	bytesLeft := r.source.limit - r.decoder.InputOffset()
	r.source.limit += maxTrajectorySize
	err := r.decoder.SkipValue()
	r.source.limit = r.decoder.InputOffset() + bytesLeft
	return err
}

// explain puts an error of the decoder's in a user's words. A syntax error is led by the prefix.
func explain(err error, prefix string) error {
	switch {
	case errors.Is(err, encoding.ErrInvalidUTF8), errors.Is(err, errNUL):
		return errors.New("holds a byte that is not UTF-8 text; save the file as UTF-8")
	case errors.Is(err, errOverLimit):
		return errors.New("the record is cut off, or passes the limits of 1 MiB, and 4 GiB for its trajectory")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the record is cut off")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("%s: %w", prefix, syntax.Err)
	}
	return err
}
