package render

// This file turns any text into ASCII that LaTeX prints as text, whatever font encoding the paper uses.

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

var latexSymbols = map[rune]string{
	'#': `\#`, '$': `\$`, '%': `\%`, '&': `\&`, '_': `\_`, '{': `\{`, '}': `\}`,
	'\\': `\textbackslash{}`, '^': `\textasciicircum{}`, '~': `\textasciitilde{}`,
	// LaTeX's default encoding has other signs in these places, or none.
	'<': `\textless{}`, '>': `\textgreater{}`, '|': `\textbar{}`, '"': `\texttt{\char34}`, '`': "\\`{}",
	// After the end of a row, these would be read as its options.
	'[': `{[}`, ']': `{]}`, '*': `{*}`,

	'–': `\textendash{}`, '—': `\textemdash{}`, '…': `\dots{}`, '\u00a0': `~`,
	'‘': `\textquoteleft{}`, '’': `\textquoteright{}`, '“': `\textquotedblleft{}`, '”': `\textquotedblright{}`,
	'·': `$\cdot$`, '†': `$\dagger$`, '−': `$-$`, '×': `$\times$`, '±': `$\pm$`, '≤': `$\leq$`, '≥': `$\geq$`, '→': `$\rightarrow$`,
	'ß': `\ss{}`, 'æ': `\ae{}`, 'Æ': `\AE{}`, 'œ': `\oe{}`, 'Œ': `\OE{}`, 'ø': `\o{}`, 'Ø': `\O{}`, 'ł': `\l{}`, 'Ł': `\L{}`,
	'α': `$\alpha$`, 'β': `$\beta$`, 'γ': `$\gamma$`, 'δ': `$\delta$`, 'ε': `$\varepsilon$`, 'κ': `$\kappa$`, 'λ': `$\lambda$`,
	'μ': `$\mu$`, 'π': `$\pi$`, 'σ': `$\sigma$`, 'τ': `$\tau$`,
}

// latexAccents has the combining marks that every font encoding can put on a letter.
var latexAccents = map[rune]string{
	'\u0300': "\\`", '\u0301': `\'`, '\u0302': `\^`, '\u0303': `\~`, '\u0304': `\=`, '\u0306': `\u`, '\u0307': `\.`,
	'\u0308': `\"`, '\u030a': `\r`, '\u030b': `\H`, '\u030c': `\v`, '\u0327': `\c`,
}

// latexFor returns what prints a character, or "" if pdflatex cannot.
func latexFor(r rune) string {
	if symbol, ok := latexSymbols[r]; ok {
		return symbol
	}
	if r < utf8.RuneSelf {
		return string(r)
	}
	parts := []rune(norm.NFD.String(string(r)))
	if len(parts) == 2 && parts[0] < utf8.RuneSelf && latexAccents[parts[1]] != "" {
		return fmt.Sprintf("%s{%c}", latexAccents[parts[1]], parts[0])
	}
	return ""
}

// printable returns the text as it will be read on the page. What cannot be printed is spelled out, as in <U+5BBD>, so that
// names which differ still do.
func printable(text string) string {
	var out strings.Builder
	for _, r := range norm.NFC.String(plain.Line(text)) {
		if latexFor(r) == "" {
			fmt.Fprintf(&out, "<%U>", r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func escapeLaTeX(text string) string {
	// A word longer than maxUnbroken may be broken across lines, after every breakEvery characters.
	const maxUnbroken, breakEvery = 24, 8
	words := strings.Split(printable(text), " ")
	for w, word := range words {
		var out strings.Builder
		runes := []rune(word)
		for i, r := range runes {
			switch {
			case i > 0 && len(runes) > maxUnbroken && i%breakEvery == 0:
				out.WriteString(`\allowbreak{}`)
			case i > 0 && r == runes[i-1] && strings.ContainsRune("-',", r):
				// The pair would be printed as one dash or quotation mark.
				out.WriteString("{}")
			}
			out.WriteString(latexFor(r))
		}
		words[w] = out.String()
	}
	return strings.Join(words, " ")
}

// latexParagraph escapes a text, and breaks the source into lines. TeX cannot read a line of any length, so a word is clipped.
func latexParagraph(text string) string {
	const width, maxWordBytes = 100, 500
	words := strings.Split(text, " ")
	for i, word := range words {
		words[i] = plain.Clip(plain.Line(word), maxWordBytes)
	}
	var out strings.Builder
	column := 0
	for word := range strings.FieldsSeq(escapeLaTeX(strings.Join(words, " "))) {
		switch {
		case column > 0 && column+len(word) >= width:
			out.WriteString("\n")
			column = 0
		case column > 0:
			out.WriteString(" ")
			column++
		}
		out.WriteString(word)
		column += len(word)
	}
	return out.String()
}
