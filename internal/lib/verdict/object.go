package verdict

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

var (
	jsonString = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"`)
	// escapeOrControl matches a whole valid escape, or else a lone backslash or a control character.
	escapeOrControl = regexp.MustCompile(`\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})|[\\\x00-\x1f]`)
	trailingComma   = regexp.MustCompile(`,\s*\}$`)
)

// repairJSON corrects three mistakes that have only one meaning. It never changes where a string begins or ends.
//   - A backslash that starts no escape, as in a quoted `find -exec rm {} \;`.
//   - A raw newline or tab within a string.
//   - A comma before the closing brace.
func repairJSON(object string) string {
	object = jsonString.ReplaceAllStringFunc(object, func(text string) string {
		return escapeOrControl.ReplaceAllStringFunc(text, func(match string) string {
			if len(match) > 1 {
				return match
			}
			return fmt.Sprintf(`\u%04x`, match[0])
		})
	})
	return trailingComma.ReplaceAllString(object, "}")
}

// readObject reads a text that is exactly one flat JSON object. Its keys are put in lower case.
func readObject(text string) (map[string]any, error) {
	if !strings.HasPrefix(text, "{") {
		return nil, errors.New("the reply is not a JSON object")
	}
	text = repairJSON(text)
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if _, err := decoder.Token(); err != nil {
		return nil, invalidJSON(err)
	}
	values := map[string]any{}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return nil, invalidJSON(err)
		}
		key, _ := token.(string)
		// A key that is spelled with escapes would not be recognised in the evidence.
		if !strings.HasSuffix(text[:decoder.InputOffset()], `"`+key+`"`) {
			return nil, errors.New("a key of the reply's object is written with escapes")
		}
		value, err := readValue(decoder)
		if err != nil {
			return nil, err
		}
		key = strings.ToLower(key)
		if _, twice := values[key]; twice {
			return nil, errors.New("the reply gives one key twice")
		}
		values[key] = value
	}
	if _, err := decoder.Token(); err != nil {
		return nil, invalidJSON(err)
	}
	_, err := decoder.Token()
	if !errors.Is(err, io.EOF) {
		return nil, errors.New("the reply goes on after its JSON object")
	}
	return values, nil
}

// readValue reads a plain value, or a list of numbers. Anything else that is nested could hold a second verdict.
func readValue(decoder *json.Decoder) (any, error) {
	errNested := errors.New("the reply's object holds another object, or a list of something other than numbers")
	first, err := decoder.Token()
	if err != nil {
		return nil, invalidJSON(err)
	}
	opener, nested := first.(json.Delim)
	if !nested {
		return first, nil
	}
	if opener != '[' {
		return nil, errNested
	}
	numbers := []json.Number{}
	for {
		token, err := decoder.Token()
		if err != nil {
			return nil, invalidJSON(err)
		}
		if token == json.Delim(']') {
			return numbers, nil
		}
		number, isNumber := token.(json.Number)
		if !isNumber {
			return nil, errNested
		}
		numbers = append(numbers, number)
	}
}

func invalidJSON(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the reply's JSON object is not closed")
	}
	return fmt.Errorf("the reply's object is not valid JSON: %w", err)
}
