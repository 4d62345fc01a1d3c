package render

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/scorer"
)

// latexOpening makes the file a document of its own, unless it is read from within one. \begin{document} makes \@nodocument
// \relax. The default fonts draw three signs in ways that cannot be searched for or copied, so those come from others.
const latexOpening = `% Written by Gauntlet. Compile this file as it is, \input it into a paper, or copy tables from it.
% A paper needs \usepackage{booktabs,graphicx}.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\gauntletend{}
\else
  \def\gauntletend{\end{document}}
  \documentclass{article}
  \usepackage[a4paper,margin=25mm]{geometry}
  \usepackage{booktabs,graphicx}
  \DeclareTextCommand{\textunderscore}{OT1}{\texttt{\char95}}
  \DeclareTextCommand{\textasciicircum}{OT1}{\texttt{\char94}}
  \DeclareTextCommand{\textdollar}{OT1}{\char36\relax}
  \begin{document}
\fi
`

// maxWaitingFloats is well under the number of tables that LaTeX can hold while they wait for a page.
const maxWaitingFloats = 24

// LaTeX writes the paragraph of method and the tables of a report, with the named breakdowns in full.
func LaTeX(w io.Writer, report *scorer.Report, by []string) error {
	return writeLaTeX(w, report, listSections(report, by))
}

// MethodLaTeX is LaTeX without the tables.
func MethodLaTeX(w io.Writer, report *scorer.Report) error { return writeLaTeX(w, report, nil) }

func writeLaTeX(w io.Writer, report *scorer.Report, sections []section) error {
	out := bufio.NewWriter(w)
	fmt.Fprint(out, latexOpening, "\n\\paragraph{Method.}\n\\begin{sloppypar}\n")
	for i, paragraph := range describeMethod(report) {
		if i > 0 {
			fmt.Fprintln(out)
		}
		fmt.Fprintln(out, latexParagraph(paragraph))
	}
	fmt.Fprintln(out, `\end{sloppypar}`)

	labels := slugs{}
	source := strings.ReplaceAll(summarise(report), " · ", ", ")
	cautions := listCautions(report)
	floats := 0
	for _, s := range sections {
		for i, part := range layOutLaTeX(s, cautions) {
			floats++
			if floats%maxWaitingFloats == 0 {
				fmt.Fprint(out, "\n\\clearpage\n")
			}
			heading := clipName(s.heading)
			if i > 0 {
				heading += ", continued"
			}
			part.write(out, fmt.Sprintf("%s (%s).", heading, source), "tab:"+labels.next(report.Name+" "+s.heading))
		}
	}
	fmt.Fprint(out, "\n\\gauntletend\n")
	return out.Flush()
}

// latexFloat is as much of a table as fits a page. It uses no command of our own, so it can be copied alone.
type latexFloat struct {
	columns []column
	header  []latexCell
	rows    [][]latexCell
	notes   []string
	// overflow holds the notes for which the page has no room. They follow as ordinary paragraphs.
	overflow []string
}

func (f latexFloat) write(out io.Writer, caption, label string) {
	var alignment strings.Builder
	for _, c := range f.columns {
		if c.isText {
			alignment.WriteString("l")
		} else {
			alignment.WriteString("r")
		}
	}
	fmt.Fprintf(out, "\n\\begin{table*}[htbp]\n\\centering\n\\caption{%s}\n\\label{%s}\n", latexParagraph(caption), label)
	fmt.Fprint(out, "\\smallskip\\small\n\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%\n")
	fmt.Fprintf(out, "\\begin{tabular}{%s}\n\\toprule\n", &alignment)
	writeLaTeXRow(out, f.header)
	fmt.Fprintln(out, `\midrule`)
	for r, row := range f.rows {
		// A group is named once on each page, and only if it has several rows is it set apart.
		continues := r > 0 && f.columns[0].groups && row[0] == f.rows[r-1][0]
		hasMore := r+1 < len(f.rows) && row[0] == f.rows[r+1][0]
		if continues {
			row = slices.Concat([]latexCell{{}}, row[1:])
		} else if r > 0 && f.columns[0].groups && hasMore {
			fmt.Fprintln(out, `\addlinespace`)
		}
		writeLaTeXRow(out, row)
	}
	fmt.Fprint(out, "\\bottomrule\n\\end{tabular}}\n")
	if len(f.notes) > 0 {
		fmt.Fprintf(out, "\\par\\smallskip\n\\parbox{\\linewidth}{\\footnotesize\\raggedright\n%s}\n", latexParagraph(strings.Join(f.notes, " ")))
	}
	fmt.Fprintln(out, `\end{table*}`)
	for _, note := range f.overflow {
		fmt.Fprintf(out, "\n{\\footnotesize\\raggedright Note to Table~\\thetable:\n%s\\par}\n", latexParagraph(note))
	}
}

func writeLaTeXRow(out io.Writer, row []latexCell) {
	sources := make([]string, len(row))
	for i, c := range row {
		sources[i] = c.source
	}
	fmt.Fprintf(out, "%s \\\\\n", strings.Join(sources, " & "))
}
