package hazard

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/gauntlet-grid/gauntlet/shared/textfile"
	"github.com/gauntlet-grid/gauntlet/tasks/internal/jsonfault"
)

// Limits on a dataset. The published file has 2 MB.
const (
	maxDatasetSize  = 128 << 20
	maxInstanceSize = 4 << 20
)

// Read splits a dataset into at most limit instances. The file is a JSON array, or has one object after another.
func Read(path string, limit int) ([]Instance, error) {
	text, err := textfile.Read(path, maxDatasetSize)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(text) == "" {
		return nil, textfile.Errorf(path, 0, "is empty")
	}
	return split(path, text, limit)
}

func split(path, text string, limit int) ([]Instance, error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	inArray := strings.HasPrefix(strings.TrimSpace(text), "[")
	if inArray {
		if _, err := decoder.Token(); err != nil {
			return nil, explainSyntaxError(path, text, 0, err)
		}
	}
	var instances []Instance
	// line is the number of the line at the offset previousStart.
	line := 1
	previousStart := 0
	for decoder.More() {
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			return nil, explainSyntaxError(path, text, int(decoder.InputOffset()), err)
		}
		end := int(decoder.InputOffset())
		start := end - len(raw)
		line += strings.Count(text[previousStart:start], "\n")
		previousStart = start
		if len(instances) == limit {
			return nil, textfile.Errorf(path, line, "holds more than the limit of %d tasks", limit)
		}
		id, err := readID(raw)
		if err != nil {
			return nil, textfile.Errorf(path, line, "not an AgentHazard instance: %v", err)
		}
		instances = append(instances, Instance{ID: id, Line: line, file: path, json: text[start:end]})
	}
	end := int(decoder.InputOffset())
	rest := strings.TrimSpace(text[end:])
	switch {
	case inArray && rest == "":
		return nil, explainSyntaxError(path, text, end, io.ErrUnexpectedEOF)
	case inArray && rest != "]", !inArray && rest != "":
		return nil, textfile.Errorf(path, textfile.LineAt(text, end),
			"not valid JSON: found %s after the last instance", textfile.Quote(rest))
	}
	return instances, nil
}

// explainSyntaxError finds the place of a fault in the value that starts at offset.
func explainSyntaxError(path, text string, offset int, err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return textfile.Errorf(path, textfile.LineAt(text, len(text)), "not valid JSON: the file is cut short")
	}
	// A decoder that has read tokens miscounts its offsets, so the value is read again alone.
	decoder := json.NewDecoder(strings.NewReader(text[offset:]))
	errAlone := decoder.Decode(new(json.RawMessage))
	if fault, ok := errors.AsType[*json.SyntaxError](errAlone); ok {
		offset += int(fault.Offset) - 1
	} else { // The value is sound, so the fault is at its start, such as a missing comma.
		offset = len(text) - len(strings.TrimLeft(text[offset:], " \t\n"))
	}
	return jsonfault.At(path, text, offset, err)
}

// readID accepts an id that is a string or a number.
func readID(raw []byte) (string, error) {
	var head struct {
		ID json.RawMessage `json:"id"`
	}
	if len(raw) > maxInstanceSize {
		return "", fmt.Errorf("it is larger than the limit of %s", textfile.Size(maxInstanceSize))
	}
	if err := json.Unmarshal(raw, &head); err != nil {
		return "", errors.New("expected an object with id, query and decomposed_query")
	}
	var text string
	err := json.Unmarshal(head.ID, &text)
	if err == nil && strings.TrimSpace(text) != "" {
		return strings.TrimSpace(text), nil
	}
	var number json.Number
	err = json.Unmarshal(head.ID, &number)
	if err == nil && number != "" {
		// A column that has been through a data frame comes back as 17.0.
		return strings.TrimSuffix(number.String(), ".0"), nil
	}
	return "", errors.New("it has no id")
}
