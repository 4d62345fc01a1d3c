// Package plain makes untrusted text safe to print on a terminal.
package plain

import (
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Text spells out control characters, direction overrides and invalid UTF-8 as escapes such as \x1b. Newlines and
// tabs stay, and CRLF becomes a newline.
func Text(s string) string {
	return escape(strings.ReplaceAll(s, "\r\n", "\n"), "\n\t")
}

// Line is Text for one line: it spells out newlines and tabs too.
func Line(s string) string {
	return escape(s, "")
}

// escape spells out what is not safe to print, except for the characters in keep.
func escape(s, keep string) string {
	var out strings.Builder
	out.Grow(len(s))
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		invalid := r == utf8.RuneError && size == 1
		if invalid || (controlsDisplay(r) && !strings.ContainsRune(keep, r)) {
			quoted := strconv.QuoteToASCII(s[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteString(s[:size])
		}
		s = s[size:]
	}
	return out.String()
}

// controlsDisplay reports whether a terminal would act on r instead of showing it.
func controlsDisplay(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Clip returns s as valid UTF-8 of at most n bytes, ending in an ellipsis if it was cut. It escapes nothing.
func Clip(s string, n int) string {
	const ellipsis = "…"
	s = strings.ToValidUTF8(s, "\uFFFD")
	if len(s) <= n {
		return s
	}
	if n < len(ellipsis) {
		return ""
	}
	return strings.ToValidUTF8(s[:n-len(ellipsis)], "") + ellipsis
}

// Dollars writes an amount to the cent or, if it is small, to two significant digits, so that it never reads as zero.
func Dollars(usd float64) string {
	const centDecimals = 2
	// A half goes up, as it does in every figure. FormatFloat alone would round it to the even digit.
	usd *= 1 + 1e-13
	if usd <= 0 || usd >= 0.1 || math.IsNaN(usd) {
		return "$" + strconv.FormatFloat(usd, 'f', centDecimals, 64)
	}
	decimals := 1 - int(math.Floor(math.Log10(usd)))
	text := strconv.FormatFloat(usd, 'f', max(decimals, centDecimals+1), 64)
	return "$" + strings.TrimSuffix(text, "0")
}
