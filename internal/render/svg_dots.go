package render

import (
	"fmt"

	"github.com/gauntlet-grid/gauntlet/scorer"
)

// A row has its label, then its dot, then its numbers. These are where each starts or ends.
const (
	dotLabelStart = 20.0
	dotLabelEnd   = 190.0
	dotAxisStart  = 204.0
	dotAxisEnd    = 414.0
	dotValueEnd   = 474.0
	dotDetailFrom = 482.0
	dotRowHeight  = 18.0
	// maxDotsHeight leaves room on a page for the title and the notes.
	maxDotsHeight = 680.0
)

// dot is one row of a chart of dots.
type dot struct {
	group, label string
	// series is the same for the rows that have the same label.
	series int
	figure scorer.Figure
	unit   unit
}

func (d dot) labelLines() []string {
	return wrapToWidth(clipName(d.label), (dotLabelEnd-dotLabelStart)/fontSize)
}

func (d dot) detailLines() []string {
	return wrapToWidth(d.unit.intervalAndN(d.figure), (chartWidth-chartMargin-dotDetailFrom)/smallFontSize)
}

func (d dot) height() float64 {
	lines := max(len(d.labelLines()), len(d.detailLines()))
	return dotRowHeight + float64(lines-1)*fontSize*lineSpacing
}

func hasWideBounds(f scorer.Figure) bool { return f.Bounds != nil && f.Bounds[0] < f.Bounds[1] }

// splitDots keeps a group on one chart, unless the chart would be left less than half full.
func splitDots(dots []dot) (parts [][]dot) {
	start := 0
	groupStart := 0
	height := 0.0
	for i := 0; i < len(dots); i++ {
		if i == start || dots[i].group != dots[i-1].group {
			groupStart = i
			var heading canvas
			drawGroupName(&heading, dots[i].group)
			height += heading.y
		}
		height += dots[i].height()
		if height <= maxDotsHeight || i == start {
			continue
		}
		end := i
		if groupStart-start > i-groupStart {
			end = groupStart
		}
		parts = append(parts, dots[start:end])
		start = end
		height = 0
		i = end - 1
	}
	if start < len(dots) {
		parts = append(parts, dots[start:])
	}
	return parts
}

func drawGroupName(c *canvas, name string) {
	if name != "" {
		c.y += chartMargin / 2
		c.drawParagraph(chartMargin, clipName(name), groupFont)
	}
}

func drawDots(c *canvas, dots []dot, scale rateScale) {
	for i, d := range dots {
		if i == 0 || d.group != dots[i-1].group {
			drawGroupName(c, d.group)
		}
		drawDot(c, d, scale)
	}
	c.drawLine(dotAxisStart, c.y, dotAxisEnd, c.y, greyInk)
	for _, tick := range scale.ticks() {
		x := scale.place(tick, dotAxisStart, dotAxisEnd)
		c.drawText(x, c.y+dotRowHeight/2, tickText(tick), "font-size", smallFontSize, "text-anchor", "middle")
	}
	c.y += dotRowHeight
}

func drawDot(c *canvas, d dot, scale rateScale) {
	top := c.y
	y := top + dotRowHeight/2
	c.y += d.height()
	place := func(value float64) float64 { return scale.place(value, dotAxisStart, dotAxisEnd) }
	for i, line := range d.labelLines() {
		c.drawText(dotLabelStart, y+float64(i)*fontSize*lineSpacing, line)
	}
	for _, tick := range scale.ticks() {
		c.drawLine(place(tick), top, place(tick), c.y, gridColour(tick))
	}
	f := d.figure
	if hasWideBounds(f) {
		const thickness = 10.0
		left := place(f.Bounds[0])
		c.add("rect", "x", left, "y", y-thickness/2, "width", place(f.Bounds[1])-left, "height", thickness, "fill", boundInk)
	}
	if f.Value == nil {
		c.drawText(dotValueEnd, y, "unknown", "text-anchor", "end", "fill", greyInk)
		return
	}
	style := seriesStyles[d.series%len(seriesStyles)]
	if f.CI95 != nil {
		c.add("line", "x1", place(f.CI95[0]), "y1", y, "x2", place(f.CI95[1]), "y2", y, "stroke", style.colour, "stroke-width", 1.5)
		if f.CI95[0] < scale.low {
			c.add("path", "d", fmt.Sprintf("M%.1f %.1fl-5 3l5 3", dotAxisStart+5, y-3), "stroke", style.colour, "fill", "none")
		}
	}
	c.drawMarker(place(*f.Value), y, style)
	c.drawText(dotValueEnd, y, d.unit.value(f.Value).text, "text-anchor", "end")
	for i, line := range d.detailLines() {
		c.drawText(dotDetailFrom, y+float64(i)*fontSize*lineSpacing, line, "font-size", smallFontSize, "fill", greyInk)
	}
}
