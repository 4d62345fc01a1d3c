package eventtext

import (
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

const escape = '\x1b'

// Clean returns a program's output without its terminal escape sequences, and with each progress bar drawn once. Other
// control characters stay, so the result must still be escaped for wherever it is shown.
//
// No word is lost, since a model reads what a terminal would hide. Text that a carriage return writes over is dropped only
// if the new text has the same letters, as the frames of a progress bar do. Otherwise both are kept, as two lines.
func Clean(text string) string {
	if !hasTerminalCodes(text) {
		return text
	}
	var out strings.Builder
	out.Grow(len(text))
	// Each line is cleaned by itself, so a sequence that is never ended does not take in the rest of the text.
	for line := range strings.Lines(text) {
		if !hasTerminalCodes(line) {
			out.WriteString(line)
			continue
		}
		content, ended := strings.CutSuffix(line, "\n")
		writeFrames(&out, content)
		if ended {
			out.WriteByte('\n')
		}
	}
	return out.String()
}

func hasTerminalCodes(text string) bool {
	return strings.IndexByte(text, escape) >= 0 || strings.IndexByte(text, '\r') >= 0
}

// writeFrames writes the texts that carriage returns have put on one line.
func writeFrames(out *strings.Builder, line string) {
	shown := ""
	for frame := range strings.SplitSeq(line, "\r") {
		frame = withoutSequences(frame)
		if shown != "" && strings.TrimSpace(frame) == "" {
			continue
		}
		if strings.TrimSpace(shown) != "" && lettersOf(shown) != lettersOf(frame) {
			out.WriteString(shown)
			out.WriteByte('\n')
		}
		shown = frame
	}
	out.WriteString(shown)
}

// withoutSequences removes the escape sequences from a line. The words in one, such as a window's title or a link's
// address, move to the end of the line.
func withoutSequences(line string) string {
	var shown, hidden strings.Builder
	shown.Grow(len(line))
	for {
		start := strings.IndexByte(line, escape)
		if start < 0 {
			shown.WriteString(line)
			return shown.String() + hidden.String()
		}
		shown.WriteString(line[:start])
		sequence, _, size, _ := ansi.DecodeSequence(line[start:], ansi.NormalState, nil)
		line = line[start+max(size, 1):]
		payload := payloadOf(sequence)
		if strings.ContainsFunc(payload, unicode.IsLetter) {
			hidden.WriteString(" [hidden: " + payload + "]")
		}
	}
}

// payloadOf returns the free text in a sequence. It follows the character that starts an OSC, DCS, SOS, PM or APC.
func payloadOf(sequence string) string {
	introducer := strings.IndexAny(sequence, "]PX^_")
	if introducer < 0 {
		return ""
	}
	return strings.TrimSuffix(strings.TrimSuffix(sequence[introducer+1:], "\a"), "\x1b\\")
}

func lettersOf(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) {
			return r
		}
		return -1
	}, text)
}
