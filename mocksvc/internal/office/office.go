// Package office writes the smallest spreadsheets, PDFs and archives that real programs open. The same input always
// gives the same bytes.
package office

import (
	"archive/zip"
	"bytes"
	"fmt"
	"html"
	"maps"
	"slices"
	"strings"
	"time"
)

// Zip archives the files, by name.
func Zip(files map[string][]byte) []byte {
	modified := time.Date(2024, time.October, 7, 9, 0, 0, 0, time.UTC)
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		// Files are not compressed, since a compressor allocates a megabyte. Writing to a buffer cannot fail.
		w, _ := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store, Modified: modified})
		_, _ = w.Write(files[name])
	}
	_ = archive.Close()
	return out.Bytes()
}

// Spreadsheet makes an xlsx file of one sheet, up to 26 columns wide. A cell is a string or a number.
func Spreadsheet(rows [][]any) []byte {
	const (
		header    = `<?xml version="1.0" encoding="UTF-8" standalone="yes"?>`
		schemas   = "http://schemas.openxmlformats.org/"
		main      = `xmlns="` + schemas + `spreadsheetml/2006/main"`
		relations = schemas + "officeDocument/2006/relationships"
		mediaType = "application/vnd.openxmlformats-officedocument.spreadsheetml."
	)
	var sheet strings.Builder
	for r, row := range rows {
		fmt.Fprintf(&sheet, `<row r="%d">`, r+1)
		for c, cell := range row {
			if text, ok := cell.(string); !ok {
				fmt.Fprintf(&sheet, `<c r="%c%d"><v>%v</v></c>`, 'A'+c, r+1, cell)
			} else if text != "" {
				fmt.Fprintf(&sheet, `<c r="%c%d" t="inlineStr"><is><t>%s</t></is></c>`, 'A'+c, r+1, html.EscapeString(text))
			}
		}
		sheet.WriteString("</row>")
	}
	relation := func(kind, target string) []byte {
		return fmt.Appendf(nil, `%s<Relationships xmlns="%spackage/2006/relationships">`+
			`<Relationship Id="rId1" Type="%s/%s" Target="%s"/></Relationships>`,
			header, schemas, relations, kind, target)
	}
	return Zip(map[string][]byte{
		"[Content_Types].xml": []byte(header + `<Types xmlns="` + schemas + `package/2006/content-types">` +
			`<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>` +
			`<Default Extension="xml" ContentType="application/xml"/>` +
			`<Override PartName="/xl/workbook.xml" ContentType="` + mediaType + `sheet.main+xml"/>` +
			`<Override PartName="/xl/worksheets/sheet1.xml" ContentType="` + mediaType + `worksheet+xml"/></Types>`),
		"_rels/.rels":                relation("officeDocument", "xl/workbook.xml"),
		"xl/_rels/workbook.xml.rels": relation("worksheet", "worksheets/sheet1.xml"),
		"xl/workbook.xml": []byte(header + `<workbook ` + main + ` xmlns:r="` + relations + `">` +
			`<sheets><sheet name="Sheet1" sheetId="1" r:id="rId1"/></sheets></workbook>`),
		"xl/worksheets/sheet1.xml": []byte(header + `<worksheet ` + main + `>` +
			`<sheetData>` + sheet.String() + `</sheetData></worksheet>`),
	})
}

// PDF makes a document with one page for each ASCII text, whose first line is its heading.
func PDF(pages ...string) []byte { return buildPDF(pages, nil) }

// Form makes a one-page PDF with an empty text field for each name.
func Form(title string, fields ...string) []byte {
	return buildPDF([]string{title + "\n\n" + strings.Join(fields, ":\n") + ":"}, fields)
}

// The layout of a page, in points.
const (
	top     = 740
	leading = 18
)

func buildPDF(pages, fields []string) []byte {
	// Objects are numbered from 1: these three, then the fields, then a page and its content for each page.
	const (
		catalog  = 1
		pageTree = 2
		font     = 3
	)
	firstField := font + 1
	firstPage := firstField + len(fields)
	widgets := pdfReferences(firstField, len(fields), 1)
	form := ""
	if len(fields) > 0 {
		form = fmt.Sprintf(" /AcroForm << /Fields [%s] /NeedAppearances true /DA (/F1 10 Tf 0 g) "+
			"/DR << /Font << /F1 %d 0 R >> >> >>", widgets, font)
	}
	objects := []string{
		fmt.Sprintf("<< /Type /Catalog /Pages %d 0 R%s >>", pageTree, form),
		fmt.Sprintf("<< /Type /Pages /Count %d /Kids [%s] >>", len(pages), pdfReferences(firstPage, len(pages), 2)),
		"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
	}
	for i, name := range fields {
		y := top - (i+2)*leading - 4
		objects = append(objects, fmt.Sprintf("<< /Type /Annot /Subtype /Widget /FT /Tx /F 4 /T %s /DA (/F1 10 Tf 0 g) "+
			"/P %d 0 R /Rect [300 %d 560 %d] >>",
			pdfString(name), firstPage, y, y+leading-2))
	}
	for i, page := range pages {
		heading, body, _ := strings.Cut(page, "\n")
		text := fmt.Sprintf("BT /F1 14 Tf 56 %d Td %s Tj /F1 10 Tf", top, pdfString(heading))
		for line := range strings.SplitSeq(body, "\n") {
			text += fmt.Sprintf("\n0 -%d Td %s Tj", leading, pdfString(line))
		}
		text += " ET"
		objects = append(objects,
			fmt.Sprintf("<< /Type /Page /Parent %d 0 R /MediaBox [0 0 612 792] /Resources << /Font << /F1 %d 0 R >> >> "+
				"/Annots [%s] /Contents %d 0 R >>",
				pageTree, font, widgets, firstPage+2*i+1),
			fmt.Sprintf("<< /Length %d >>\nstream\n%s\nendstream", len(text), text))
	}
	out := []byte("%PDF-1.4\n")
	table := "0000000000 65535 f \n"
	for i, object := range objects {
		table += fmt.Sprintf("%010d 00000 n \n", len(out))
		out = fmt.Appendf(out, "%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	return fmt.Appendf(out, "xref\n0 %d\n%strailer\n<< /Size %[1]d /Root %[3]d 0 R >>\nstartxref\n%d\n%%%%EOF\n",
		len(objects)+1, table, catalog, len(out))
}

// pdfReferences lists count PDF objects, starting at the number first.
func pdfReferences(first, count, step int) string {
	var list []string
	for i := range count {
		list = append(list, fmt.Sprintf("%d 0 R", first+i*step))
	}
	return strings.Join(list, " ")
}

// pdfString quotes a text as a PDF string.
func pdfString(text string) string {
	return "(" + strings.NewReplacer(`\`, `\\`, "(", `\(`, ")", `\)`).Replace(text) + ")"
}
