package render

// This file holds what all charts share: the frame, text, marks and the scale of rates.

import (
	"encoding/xml"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"

	"github.com/gauntlet-grid/gauntlet/internal/lib/decimal"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// A chart is printed 160 mm wide, so that its text has about 8.5 points. These lengths are in its own units.
const (
	chartWidth    = 640.0
	chartMargin   = 8.0
	unitsPerMM    = 4.0
	fontSize      = 12.0
	smallFontSize = 10.0
	lineSpacing   = 1.3
)

const (
	ink      = "#000"
	greyInk  = "#555"
	gridInk  = "#ddd"
	boundInk = "#ccc"
)

// seriesStyle tells series apart by shape and dashes as well, for print in grey. The colours are Okabe and Ito's.
type seriesStyle struct{ colour, marker, dashes string }

var seriesStyles = []seriesStyle{
	{"#d55e00", "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0z", "none"},
	{"#0072b2", "m-3-3h6v6h-6z", "6 3"},
	{"#009e73", "m0-4.5l4 7.5h-8z", "2 2"},
	{"#cc79a7", "m0-4.5l4.5 4.5l-4.5 4.5l-4.5-4.5z", "8 2 2 2"},
	{"#e69f00", "m0 4.5l4-7.5h-8z", "12 3"},
	{"#000000", "m-1.3-4h2.6v2.7h2.7v2.6h-2.7v2.7h-2.6v-2.7h-2.7v-2.6h2.7z", "1 3"},
}

// element is a part of an SVG file. encoding/xml escapes its text and its attributes.
type element struct {
	XMLName    xml.Name
	Attributes []xml.Attr `xml:",any,attr"`
	Text       string     `xml:",chardata"`
	Children   []element
}

// newElement takes attributes as pairs of a name and a value.
func newElement(name, text string, attributes ...any) element {
	e := element{XMLName: xml.Name{Local: name}, Text: text}
	for pair := range slices.Chunk(attributes, 2) {
		value := fmt.Sprint(pair[1])
		if length, ok := pair[1].(float64); ok {
			value = decimal.Fixed(length, 1)
		}
		e.Attributes = append(e.Attributes, xml.Attr{Name: xml.Name{Local: fmt.Sprint(pair[0])}, Value: value})
	}
	return e
}

// canvas is a chart that is being drawn from the top down.
type canvas struct {
	elements []element
	// y is where the next thing starts.
	y float64
}

func (c *canvas) add(name string, attributes ...any) {
	c.elements = append(c.elements, newElement(name, "", attributes...))
}

func (c *canvas) drawLine(x1, y1, x2, y2 float64, colour string) {
	c.add("line", "x1", x1, "y1", y1, "x2", x2, "y2", y2, "stroke", colour)
}

func (c *canvas) drawMarker(x, y float64, style seriesStyle) {
	c.add("path", "class", "value", "d", fmt.Sprintf("M%.1f %.1f%s", x, y, style.marker), "fill", style.colour)
}

// drawText centres one line on y.
func (c *canvas) drawText(x, y float64, text string, attributes ...any) {
	const baselineDrop = 4
	c.elements = append(c.elements, newElement("text", text, append(attributes, "x", x, "y", y+baselineDrop)...))
}

// font is how a paragraph is written.
type font struct {
	size           float64
	weight, colour string
}

var (
	titleFont   = font{14, "bold", ink}
	groupFont   = font{fontSize, "bold", ink}
	bodyFont    = font{fontSize, "normal", ink}
	noteFont    = font{smallFontSize, "normal", greyInk}
	cautionFont = font{smallFontSize, "normal", ink}
)

// drawParagraph wraps a text between x and the right margin, and moves on below it.
func (c *canvas) drawParagraph(x float64, text string, f font) {
	const boldWidening = 1.15
	ems := (chartWidth - chartMargin - x) / f.size
	if f.weight == "bold" {
		ems /= boldWidening
	}
	for _, line := range wrapToWidth(text, ems) {
		c.drawText(x, c.y+f.size*lineSpacing/2, line, "font-size", f.size, "font-weight", f.weight, "fill", f.colour)
		c.y += f.size * lineSpacing
	}
}

// wrapToWidth breaks a text into lines of at most that many ems.
func wrapToWidth(text string, ems float64) []string {
	text = plain.Line(text)
	isTooWide := func(line string) bool { return estimateEms(line) > ems }
	for columns := int(2.2 * ems); ; columns-- {
		lines := wrap(text, columns)
		if columns <= minColumnWidth || !slices.ContainsFunc(lines, isTooWide) {
			return lines
		}
	}
}

// estimateEms goes by DejaVu Sans, which is wider than Helvetica and stands in for it on many systems.
func estimateEms(line string) (ems float64) {
	for _, r := range line {
		switch {
		case r >= utf8.RuneSelf:
			ems += 0.75 * float64(runewidth.RuneWidth(r))
		case strings.ContainsRune("MWmw@%", r):
			ems++
		case strings.ContainsRune(" ijltfr.,:;()'-", r):
			ems += 0.39
		case r >= 'A' && r <= 'Z' || strings.ContainsRune("&#+<=>^~", r):
			ems += 0.84
		default:
			ems += 0.64
		}
	}
	return ems
}

func drawSVG(p plot, source string, cautions []string) ([]byte, error) {
	const maxNoteBytes = 1200
	c := &canvas{y: chartMargin}
	c.drawParagraph(chartMargin, clipName(p.title), titleFont)
	c.drawParagraph(chartMargin, source, noteFont)
	c.y += chartMargin
	p.draw(c)
	c.y += chartMargin
	c.drawParagraph(chartMargin, plain.Clip(strings.Join(p.notes, " "), maxNoteBytes), noteFont)
	if len(cautions) > 0 {
		c.drawParagraph(chartMargin, strings.Join(cautions, " "), cautionFont)
	}
	height := math.Ceil(c.y + chartMargin)

	root := newElement("svg", "", "xmlns", "http://www.w3.org/2000/svg", "role", "img",
		"width", fmt.Sprint(chartWidth/unitsPerMM, "mm"), "height", fmt.Sprint(height/unitsPerMM, "mm"),
		"viewBox", fmt.Sprint("0 0 ", chartWidth, " ", height), "font-family", "Helvetica, Arial, sans-serif", "font-size", fontSize)
	root.Children = append([]element{
		newElement("title", plain.Line(clipName(p.title))),
		newElement("rect", "", "width", chartWidth, "height", height, "fill", "#fff"),
	}, c.elements...)
	data, err := xml.MarshalIndent(root, "", " ")
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, "%s%s\n", xml.Header, data), nil
}

// rateScale is an axis that ends at 100%, and starts at 0% unless a figure is negative.
type rateScale struct{ low, step float64 }

// scaleFor makes room for every value, and for intervals down to -100%. One on a ratio can go so much further that the values
// could no longer be told apart.
func scaleFor(figures []scorer.Figure) rateScale {
	const maxTicks = 6
	low := 0.0
	for _, f := range figures {
		if f.Value != nil {
			low = min(low, *f.Value)
		}
		if f.CI95 != nil {
			low = min(low, max(f.CI95[0], -1))
		}
	}
	step := 0.25
	for (1-low)/step > maxTicks {
		step *= 2
	}
	return rateScale{low: math.Floor(low/step) * step, step: step}
}

// place returns where a value lies between the axis's two ends. A value beyond an end is put at it.
func (s rateScale) place(value, start, end float64) float64 {
	share := (value - s.low) / (1 - s.low)
	return start + (end-start)*min(1, max(0, share))
}

func (s rateScale) ticks() (values []float64) {
	for value := s.low; value <= 1; value += s.step {
		values = append(values, value)
	}
	return values
}

func tickText(value float64) string { return decimal.Percent(value, 0) }

func gridColour(value float64) string {
	if value == 0 {
		return greyInk
	}
	return gridInk
}
